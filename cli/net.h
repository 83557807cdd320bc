/* The `net` and `forward` commands. */
#pragma once

#include "cli/cli.h"

cli_handler cli_net_allow, cli_net_deny, cli_net_remove, cli_net_list, cli_net_on, cli_net_off;
cli_handler cli_net_limit, cli_net_denials, cli_net_watch;
cli_handler cli_forward_add, cli_forward_remove, cli_forward_list;

/* Sends `request` to the sandbox that is meant, and returns its answer. Takes the reference. */
json_t *cli_net_call(const struct invocation *invocation, json_t *request, struct error *err);
/* Ends a command that has no answer to print, but for --json. Takes the reference, or NULL. */
int cli_net_done(const struct invocation *invocation, json_t *answer);

/* Says on standard error what a command was denied, and what would let it through. */
void cli_net_hint(const json_t *denials, const char *kept_sandbox);
