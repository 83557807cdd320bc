/*
 * One command may be the first process of PID, mount and cgroup namespaces of its own, as a
 * container's is. Every later command then runs in those. Init itself stays outside.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* A fork whose child is born in `cgroup`: moving it there would wait for an RCU grace period. */
pid_t namespaces_fork(int cgroup, bool is_first);
/* For that child. It changes nothing in the first, or where there is none. */
int namespaces_join(struct error *err);

/* The first process as init numbers it, or 0. */
pid_t namespaces_first(void);
/* The cgroup in which that is now, which it may have changed. */
int namespaces_open_cgroup(void);
/* To every process in them. */
void namespaces_signal_all(int signal);
