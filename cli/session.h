/* Joins a command in the guest to this process's standard streams, terminal and signals. */
#pragma once

#include "core/caller.h"
#include "spec/options.h"

/*
 * Each returns the exit status, or -1, and is called once in a process's life. `options` say
 * whether the command gets a terminal.
 */
int session_run(struct caller *caller, const char *sandbox, bool is_kept, struct command command,
                const struct options *options, struct error *err);
/* These two are for commands that find their sandbox running, and take no rules. */
int session_exec(struct caller *caller, const char *sandbox, bool is_kept, struct command command,
                 const struct options *options, struct error *err);
int session_attach(struct caller *caller, const char *sandbox, bool is_kept, struct error *err);
/* Whether that left the command running. */
bool session_was_detached(void);
