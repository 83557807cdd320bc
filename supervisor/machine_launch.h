/* Starting a machine's three processes, for machine.c. */
#pragma once

#include <sys/types.h>

#include "proto/vmm.h"
#include "supervisor/machine.h"
#include "supervisor/machine_cache.h"

struct machine_process {
    const char *name;
    pid_t pid;  /* 0 if there is none */
    int socket; /* closes when the process ends */
};

struct machine_launch {
    struct machine_process vmm, devices, net;
    int console;                /* the serial port, on which the guest writes what it likes */
    int messages;               /* the standard error of all three */
    char *kernel;               /* its path */
    struct machine_cache cache; /* its `dir` is -1 if start snapshots are not used */
    /* The entry for the working set of the snapshot that was found. It borrows that `dir`. */
    struct machine_cache working_set;
    ino_t start_snapshot;
    bool lacks_working_set;
    int new_disk; /* if the guest may mount it before the start snapshot, and else -1 */
    bool emulated;
    struct error why_not; /* empty unless ACCEL_AUTO chose emulation */

    /* What a VMM is started with. The descriptors are held until machine_launch_settle. */
    char *vmm_program;
    struct vmm_setup setup;
    int vmm_fds[VMM_FDS];
};

/* Even if it fails, `launch` needs machine_launch_end. */
int machine_launch(struct machine_launch *launch, const struct machine_config *config,
                   struct error *err);
/* Starts another VMM, which boots, in place of one that has been reaped. */
int machine_launch_without_snapshot(struct machine_launch *launch, struct error *err);
/* The VMM has its guest, and will not be replaced. */
void machine_launch_settle(struct machine_launch *launch);
/* Kills the processes, and waits for neither. */
void machine_launch_end(struct machine_launch *launch);
