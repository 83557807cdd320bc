/* Starting another program with exactly the descriptors that it should have. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct spawn {
    const char *const *argv; /* argv[0] is looked up in PATH unless it has a slash */
    const char *const *env;  /* NULL: this process's own */
    const int *fds;          /* become 0, 1, 2, ...; -1 is /dev/null. All others are closed */
    unsigned fd_count;
    bool new_session;      /* out of reach of the terminal's signals */
    const char *directory; /* NULL: this process's own */
    const char *program;   /* NULL: argv[0]. Otherwise that is only the process's name */
};

/* Safe in a threaded program. The child starts with no signal blocked or ignored. */
pid_t spawn_start(const struct spawn *spawn, struct error *err);

/* Waits, and returns the status as a shell would: the exit code, or 128 plus the signal. */
int spawn_wait(pid_t pid);
