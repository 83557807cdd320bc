/* Standing in on the host for a process in the guest: its streams, its signals and its end. */
#pragma once

#include <signal.h>

#include "core/execution.h"

/* From `kill` to the keeper. Its value is the signal for the guest, which may be KILL or STOP. */
#define ATTEND_ORDER SIGRTMAX

struct attendance {
    struct caller *caller;
    struct execution execution;
    bool has_terminal;
    int stub; /* the keeper's socket to it, or -1 */
};

/* From then on they wait for attend. */
void attend_block_signals(void);
/* Returns once the process has been started, or for a first one prepared. */
int attend_start(struct attendance *attendance, const char *sandbox, const struct command *command,
                 struct error *err);
/* Returns once all its output is written. A failure of ours has gone to standard error. */
struct outcome attend(struct attendance *attendance);
