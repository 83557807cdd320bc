/* Which of the user's credentials a runner gets, and where `agent login` keeps them. */
#pragma once

#include "cli/agent/runner.h"

/*
 * Adds the runner's credentials to `options`: as secrets, those that the environment has, or else
 * what a login left. It adds none if `given`, the user's own options, sets one of the variables.
 */
int credentials_choose(json_t *options, const struct runner *runner, const json_t *given,
                       struct error *err);

/* Adds to `options` those that a sandbox is running with, which are among its `implied` options. */
void credentials_carry_over(json_t *options, const struct runner *runner, const json_t *implied);

/* Keeps the content of the runner's login-file. */
int credentials_store(const struct runner *runner, char *content, struct error *err);
