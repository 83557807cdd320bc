/*
 * All confinement. A process calls confine() once, while it has one thread, when it holds all that
 * it needs. Any step that fails is an error: nothing runs half-confined.
 */
#pragma once

#include "base/error.h"

#define CONFINE_GRANTS_MAX 512 /* a share takes up to three */

enum confine_policy {
    CONFINE_VMM,
    CONFINE_EMULATOR,
    CONFINE_DEVICES,        /* the disks and the file server */
    CONFINE_OWNING_DEVICES, /* what that becomes under `owns_files` */
    CONFINE_NET,            /* the network and vsock */
    CONFINE_PROXY,
    CONFINE_DEPUTY, /* the file server's */
    CONFINE_POLICIES,
};

enum confine_access {
    CONFINE_READ,
    CONFINE_READ_WRITE,
    CONFINE_READ_EXECUTE,
};

/* The directories (or files) that stay reachable. The descriptors remain the caller's. */
struct confine_grants {
    unsigned count;
    struct {
        int fd;
        enum confine_access access;
    } items[CONFINE_GRANTS_MAX];
    bool without_landlock; /* go on, with seccomp alone, where the kernel has no Landlock */
    bool owns_files;       /* keep root's capabilities over files, for a container */
};

int confine_grant(struct confine_grants *grants, int fd, enum confine_access access,
                  struct error *err);

/* Drops capabilities, sets no_new_privs, and applies Landlock and then the policy's filter. */
int confine(enum confine_policy policy, const struct confine_grants *grants, struct error *err);

/* The version of the kernel's Landlock, or an error that says what to do without one. */
int confine_landlock_abi(struct error *err);

/* Restricts a ring that was made disabled to `opcodes`: seccomp does not see its operations. */
int confine_ring(int ring_fd, const uint8_t *opcodes, size_t count, struct error *err);
