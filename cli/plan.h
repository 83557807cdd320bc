/* From a command line and the config files to a launch. */
#pragma once

#include "cli/cli.h"
#include "sdk/launch.h"

/* A launch, with the storage that it points into. */
struct plan {
    struct launch launch;
    char *name, *project;
    json_t *effective; /* the flags over the config files */
};

/* `plan` starts zeroed. The first operand, if there is one, names the sandbox. */
int plan_make(struct plan *plan, const struct invocation *invocation, struct error *err);
void plan_free(struct plan *plan);
#define AUTO_PLAN __attribute__((cleanup(plan_free)))

/* The flags, over those that a kept sandbox had earlier, over the config files. */
json_t *plan_options(const struct plan *plan);
/* The request that runs `argv` in the plan's sandbox. */
json_t *plan_request(const struct plan *plan, char **argv);

/* For a launch's `progress`. */
void plan_show_progress(const json_t *message);
