/* The handlers that the table of commands names, by file. */
#pragma once

#include "cli/cli.h"
#include "core/history/history.h"
#include "core/plan.h"

cli_handler cli_run, cli_create, cli_update, cli_exec, cli_attach;
cli_handler cli_agent, cli_agent_login, cli_work, cli_pr;
cli_handler cli_start, cli_restart, cli_stop, cli_kill, cli_pause, cli_suspend, cli_resume,
    cli_destroy, cli_rm, cli_prune, cli_trust;
cli_handler cli_snapshot_save, cli_snapshot_restore, cli_snapshot_list, cli_snapshot_remove,
    cli_fork;
cli_handler cli_status, cli_inspect, cli_list, cli_ps;
cli_handler cli_logs;
cli_handler cli_ssh_config, cli_ssh_proxy;
cli_handler cli_hold, cli_events, cli_request, cli_spawn;
cli_handler cli_mcp;
cli_handler cli_diff, cli_apply, cli_discard, cli_cp, cli_image_export;
cli_handler cli_history, cli_undo;
cli_handler cli_image_pull, cli_image_build, cli_image_import, cli_image_list, cli_image_remove,
    cli_image_prune;
cli_handler cli_net_allow, cli_net_deny, cli_net_remove, cli_net_list, cli_net_on, cli_net_off,
    cli_net_limit;
cli_handler cli_forward_add, cli_forward_remove, cli_forward_list;
cli_handler cli_mount_add, cli_mount_remove;
cli_handler cli_net_denials, cli_net_watch;
cli_handler cli_bench_boot;
cli_handler cli_doctor;

/* As cli_run, and if a sandbox started, fills `phases`. */
int cli_run_timed(const struct invocation *invocation, struct phases *phases, struct error *err);
/* What has become of the sandbox, which may be NULL or absent. */
const struct description *cli_describe(const struct invocation *invocation, const char *name,
                                       struct error *err);
/* With --json, prints what has become of the sandbox, which may be NULL. Returns as a handler does.
 */
int cli_report(const struct invocation *invocation, const char *name, struct error *err);
/* Sends `request` to the sandbox that --name or the directory means, and returns its answer. */
const struct reply *cli_ask(const struct invocation *invocation, struct request request,
                            struct error *err);
/* Sets `where` to the directory or the sandbox that the operand or --name means, or to NULL. */
int cli_place(const struct invocation *invocation, const char **where, struct error *err);
/* The changes that the operand, --to or --since, and the paths mean. */
int cli_select(const struct invocation *invocation, struct selection *selection, struct error *err);
/* At a terminal, says whether the sandbox has changed its workspace since then. */
void cli_mention_changes(struct caller *caller, const char *sandbox, const struct spec *spec,
                         uint64_t since_ns);
/* Names what a live share holds back, if any of it has changed since then. */
void cli_mention_held(struct pool *pool, const char *root, uint64_t since_ns);
/* What a command needs in order to mean that live share: "", or a space and its path. */
const char *cli_operand_for(struct pool *pool, const char *root);
/* A line for each, but one for all of git's own. */
void cli_print_paths(struct pool *pool, const char *verb, struct texts paths);
/* Says on standard error what a command was denied, and what would let it through. */
void cli_hint_at_denials(struct caller *caller, struct denials denials, bool takes_rules,
                         const char *running_sandbox);
