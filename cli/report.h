/* Describing sandboxes to the user. */
#pragma once

#include "cli/cli.h"

/* With --json, prints what has become of the sandbox. Returns as a handler does. */
int report_if_json(const struct invocation *invocation, const char *name, struct error *err);
/* The descriptions of the sandboxes that have the --name and every --label given. */
json_t *report_chosen(const struct invocation *invocation, struct error *err);
/* A cell for seconds since 1970, in local time. 0 gives NULL. */
json_t *report_time(json_int_t seconds);
