/* The handlers that the table of commands names. */
#pragma once

#include "cli/cli.h"

cli_handler cli_run, cli_create, cli_start, cli_exec, cli_attach;
cli_handler cli_stop, cli_pause, cli_suspend, cli_resume, cli_destroy, cli_prune;
cli_handler cli_snapshot_save, cli_snapshot_restore, cli_snapshot_list, cli_snapshot_remove,
    cli_fork;
cli_handler cli_status, cli_list;
cli_handler cli_logs;
cli_handler cli_hold, cli_events, cli_request, cli_mcp;
cli_handler cli_trust;
cli_handler cli_agent, cli_agent_login, cli_work, cli_pr;
cli_handler cli_diff, cli_apply;
cli_handler cli_cp, cli_image_export;
cli_handler cli_image_pull, cli_image_import, cli_image_list, cli_image_remove, cli_image_prune;
cli_handler cli_bench_boot, cli_doctor;

/* As cli_run, and if a sandbox started, sets `phases` to a new reference to their times. */
int cli_run_timed(const struct invocation *invocation, json_t **phases, struct error *err);
