/*
 * agentvm-oci: runc's command line, for containers that run in a sandbox.
 *
 * The lower runtime, crun or runc, makes the namespaces, id maps, cgroup and mounts, runs the
 * hooks, and knows the container's state. But in the command's place it runs our stub. Beside that
 * stands the keeper, which owns the sandbox and has the container's streams:
 *
 *     engine ─▶ agentvm-oci ─▶ crun ─▶ stub: the pid that the engine sees
 *                    │                  │ signals one way, the status the other
 *                    └────────────────▶ keeper ─▶ supervisor ─▶ the guest: the real command
 *
 * The keeper and the sandbox are in the container's cgroup and its network and user namespaces, and
 * never in its mount namespace. So nothing but the stub has a root that the guest writes.
 */
#pragma once

#include "base/error.h"
#include "core/caller.h"

#define OCI_VERSION "1.2.0"

/* The command line. Each verb uses the fields of its own options. */
struct invocation {
    struct pool *pool;
    struct caller *caller;
    const char *root;
    struct texts lower_options; /* the global ones that the lower runtime gets too */
    const char *id;
    struct texts words; /* after the id */

    const char *bundle, *pid_file, *console_socket, *process, *format, *cwd, *user;
    struct texts env, capabilities, groups;
    bool all, force, detach, tty, no_pivot, no_new_keyring, no_new_privileges;
};

/* Each returns the exit status, or -1. */
typedef int oci_verb(const struct invocation *invocation, struct error *err);
oci_verb oci_create, oci_exec, oci_start, oci_state, oci_kill, oci_delete, oci_ps, oci_pause,
    oci_resume, oci_features;
