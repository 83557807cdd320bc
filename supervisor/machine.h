/*
 * A sandbox's machine: the two device processes, and the VMM or the emulator in its place. All die
 * with the supervisor. The guest sees the image as /dev/vda and the disk as /dev/vdb.
 */
#pragma once

#include "spec/spec.h"

/* The descriptors remain the caller's, to close once machine_start has returned. */
struct machine_config {
    const struct spec *spec; /* for its size, its kernel and how it runs */

    /* Optional: a file of machine_save, and what stands for the shares. */
    const int *snapshot;
    uint64_t shape;

    int image, disk;
    bool throwaway;     /* the disk dies with the run */
    int fs, net, vsock; /* the device's end of each SOCK_SEQPACKET channel */
};

/* Embed it, and find the rest with container_of. */
struct machine_events {
    /* The kernel's log and the processes' standard error: raw, hostile and without end. */
    void (*logged)(struct machine_events *events, const char *text, size_t size);
    /* Called once, unless machine_kill comes first, which it may call. `reason` is escaped text. */
    void (*ended)(struct machine_events *events, const struct error *reason);
    /* Only after a config with a `snapshot`: it is restored or refused, and needs machine_resume.
     */
    void (*loaded)(struct machine_events *events);
    /* Optional. A write to the disk waits for room on the host. Repeated while that lasts. */
    void (*disk_full)(struct machine_events *events);
};

struct machine_status {
    bool emulated;
    bool restored;          /* it did not boot */
    bool lacks_working_set; /* it is a clone, and machine_record_working_set would serve the next */
    const char *refusal;    /* why it booted in spite of its `snapshot`, or NULL */
    const char *why_not;    /* why ACCEL_AUTO could not use KVM, or NULL */
    pid_t devices;          /* the process that serves the disks and the shares */
    /* Of clock_ns; 0 until it happens, and the last two always 0 under emulation. */
    uint64_t spawned; /* its processes exist */
    uint64_t built;   /* the VM and its vCPUs exist */
    uint64_t entered; /* the guest is loaded or restored, and begins to run */
};

struct machine;

/* Does not wait for the guest. A kernel that cannot be loaded is reported through `ended`. */
struct machine *machine_start(const struct machine_config *config, struct machine_events *events,
                              struct error *err);
const struct machine_status *machine_status(const struct machine *machine);

/* Notes what a clone has written so far. Nothing but init may have run in it. */
void machine_record_working_set(struct machine *machine);

/* Stops the guest's CPUs, or lets them go on. */
int machine_pause(struct machine *machine, struct error *err);
int machine_resume(struct machine *machine, struct error *err);

/* Embed it, and find the rest with container_of. */
struct machine_saver {
    /* `failure` is NULL if the file is whole. The machine stays paused, its devices included. */
    void (*done)(struct machine_saver *saver, const struct error *failure);
};

/*
 * Writes all of the machine but its disk to the empty `file`, which stays the caller's. Only a
 * config with that `shape` can restore it.
 */
int machine_save(struct machine *machine, int file, uint64_t shape, struct machine_saver *saver,
                 struct error *err);

/* The processor time that the guest has had, in nanoseconds. */
uint64_t machine_cpu_time(const struct machine *machine);

/* Kills its processes and frees `machine`. It does not wait for KVM's slow teardown. */
void machine_kill(struct machine *machine);
/* The same for a supervisor that goes on, and so must reap them. */
void machine_kill_and_wait(struct machine *machine);
