/* Where the lower runtime has put the stub: its cgroup and its namespaces. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/*
 * The lower runtime's process lets nobody look at it but the root of the user namespace that it was
 * started in. An engine provides one. For a plain user this makes one, with that user alone.
 */
int place_prepare(struct error *err);

/* -1 if that is this process's own, as when the engine uses no cgroups. */
int place_open_cgroup(pid_t stub);
/* Its network, host name and users. Programs that are started afterwards keep the capabilities. */
int place_join(pid_t stub, struct error *err);

/* Has the host's kernel kill a process there for lack of memory: that is how an engine hears of it.
 */
void place_run_out_of_memory(int cgroup);
