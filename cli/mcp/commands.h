/*
 * The commands that MCP calls run. Many clients give a call only a minute, so a command can outlast
 * its call, and is then known by a number, with which a later call waits for it.
 *
 * These write their answer to `text`, and return 0, 1 if it tells of a failure, or -1 with `err`.
 */
#pragma once

#include "cli/mcp/job.h"

int mcp_command_run(struct caller *caller, struct mcp_job *job, const struct command *command,
                    const char *input, size_t input_size, FILE *text, struct error *err);
int mcp_command_wait(struct mcp_job *job, uint64_t number, bool kills, FILE *text,
                     struct error *err);

/* Kills the job's command, now or once it has one. */
void mcp_job_cancel(struct mcp_job *job);
