/* Starting a machine's two processes, for machine.c. */
#pragma once

#include <sys/types.h>

#include "sandbox/machine.h"
#include "sandbox/machine_cache.h"

struct machine_process {
    const char *name;
    pid_t pid;  /* 0 if there is none */
    int socket; /* closes when the process ends */
};

struct machine_launch {
    struct machine_process vmm, devices;
    int log;
    char *kernel;               /* its path */
    struct machine_cache cache; /* its `dir` is -1 if start snapshots are not used */
    bool emulated;
    struct error why_not; /* empty unless MACHINE_AUTO chose emulation */
};

/* Even if it fails, `launch` needs machine_launch_end. */
int machine_launch(struct machine_launch *launch, const struct machine_config *config,
                   struct error *err);
/* Kills the processes, and waits for neither. */
void machine_launch_end(struct machine_launch *launch);
