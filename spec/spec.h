/*
 * What a sandbox and a command are, once their options have been read. Sizes are bytes, times are
 * milliseconds, and paths of the host are absolute. All of it lives in a pool.
 */
#pragma once

#include "netstack/rules_text.h"
#include "proto/container.h"
#include "spec/forward.h"
#include "spec/secret.h"

#define GUEST_WORKSPACE "/workspace"

enum workspace_mode {
    WORKSPACE_LIVE,
    WORKSPACE_READ_ONLY,
    WORKSPACE_REVIEW,
};

/* From the most closed to the most open. */
enum net_mode {
    NET_MODE_NONE,
    NET_MODE_ALLOWLIST,
    NET_MODE_OPEN,
};

enum accel {
    ACCEL_AUTO,
    ACCEL_KVM,
    ACCEL_EMULATE,
};

struct mount {
    const char *host, *guest;
    bool read_only;
};
struct mounts LIST_OF(const struct mount);
struct rule_list LIST_OF(const struct rule);

struct spec {
    const char *workspace; /* or NULL */
    enum workspace_mode workspace_mode;
    struct mounts mounts;
    struct texts hides, held_back, shadows;
    bool no_git_guard, no_git_identity, no_hold_back, share_home, no_undo;
    uint64_t undo_limit;

    const char *image;
    bool entrypoint, systemd;
    struct texts labels; /* KEY=VALUE */
    struct texts on_create, on_start;
    uint64_t cpus, memory, disk, idle;

    enum net_mode net;
    struct rule_list rules; /* the first match wins */
    struct texts dropped_presets;
    uint64_t rate_limit;
    struct forwards forwards;
    struct texts host_ports;
    struct secrets secrets;
    bool ssh_agent;

    /* For each command that does not say otherwise. */
    struct texts env; /* NAME=VALUE. The last of a name counts */
    const char *user, *workdir;

    enum accel accel;
    const char *kernel; /* NULL: our own */
    bool cold, nested, without_landlock;

    /* No options: a supervisor adds these, for agentvm-oci. */
    const struct container *container;
    struct texts secret_values; /* NAME=VALUE, in the place of the host's variables */
};

struct terminal {
    uint64_t rows, columns;
    bool eof;          /* the end of the input is typed as Ctrl-D */
    bool errors_apart; /* standard error is a pipe */
    bool job_control;  /* the client hears when the command stops, and continues it */
};

/* docs/protocol.md describes each field. */
struct command {
    struct texts argv, env;
    const char *user, *workdir;
    uint64_t timeout;
    const struct terminal *terminal; /* NULL for pipes */
    bool detach, entrypoint, shell;
    bool no_input;     /* /dev/null, since programs such as ripgrep take any pipe for their input */
    const char *label; /* what `history` shows in the place of argv, or NULL */
    const char *role;
    bool rejoin;
    bool tool, as_user;
    /* Only in a container. Its first process makes it, and waits for a follow-up to begin. */
    const struct privileges *privileges;
    bool first;
    bool one_output; /* standard error is the same pipe, which keeps their order */
};

extern const struct shape workspace_mode_shape, net_mode_shape, accel_shape;
extern const struct shape mount_shape, rule_shape, terminal_shape, command_shape;

/* A rule with its action, as in "allow example.com:443". */
const char *rule_line(struct pool *pool, const struct rule *rule);

/* Fails if a setting contradicts another. */
int spec_check(const struct spec *spec, struct error *err);
/* The same for a rule that is to be added. */
int spec_check_rule(const struct spec *spec, const struct rule *rule, struct error *err);
