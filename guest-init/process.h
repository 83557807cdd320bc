/* Starting a command's process, in a cgroup of its own that holds all its descendants. */
#pragma once

#include <jansson.h>
#include <sys/types.h>

#include "base/error.h"

struct process {
    pid_t pid;
    unsigned cgroup;
    int streams[3];    /* init's non-blocking ends, for the caller to take. The third may be -1 */
    int report;        /* closes at the exec, or first tells why there was none */
    bool is_contained; /* it is a container's: it has no cgroup of its own, and takes signals alone
                        */
    bool is_leader;    /* of the command, and not the command itself: see leader.h */
};

/*
 * `request` has "argv" (empty for a login shell), "env", "user", "workdir", and where they apply
 * "make-workdir", "tool", "first" (see namespaces.h), "privileges" and "terminal": {"rows",
 * "columns", "errors-apart"}.
 */
int process_start(struct process *process, const json_t *request, struct error *err);
/* Waits for the exec. Returns 0, or the exit status that goes with `err`. */
int process_check_start(struct process *process, struct error *err);

void process_signal(const struct process *process, int signal);
void process_kill_all(const struct process *process);
/* Removes the cgroup. False while something still runs in it. */
bool process_forget(struct process *process);
