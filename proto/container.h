/*
 * A container, as agentvm-oci describes it to the supervisor, and that to init. The guest's own
 * root stays what it is in any sandbox, which is why one start snapshot serves every image. The
 * container is a set of namespaces in it, whose root is a share.
 */
#pragma once

#include "proto/shape.h"

#define CONTAINER_ROOT "/" /* the guest's path of the share that is its root */
#define CONTAINER_RESOLVER "/run/agentvm/resolv.conf" /* in the guest, outside the container */

enum container_source {
    CONTAINER_SHARE,      /* the share that has this target */
    CONTAINER_OWN,        /* a path of the guest's own, such as a device */
    CONTAINER_FILESYSTEM, /* a new one, of that type */
};

struct container_mount {
    const char *target;
    enum container_source kind;
    const char *source, *data;
    uint64_t flags; /* of mount(2) */
    bool copies_up; /* it starts with a copy of what it covers */
};

struct container {
    const char *hostname, *domainname;
    struct LIST_OF(const struct container_mount) mounts; /* in order, after the root */
    struct texts masked_paths, read_only_paths;
    struct texts sysctls; /* NAME=VALUE */
    struct texts limits;  /* FILE=VALUE, for its cgroup in the guest */
    const char *seccomp;  /* a filter for all its processes, in base64url; or NULL */
    const char *resolver; /* the engine's resolv.conf, on the host; or NULL */
    bool owns_network;    /* its network namespace was made for it alone */
};

struct container_address {
    uint64_t address, prefix;
};

/* What is known only at the start, as an engine may connect a container after it has created it. */
struct container_network {
    struct LIST_OF(const struct container_address) addresses;
    const char *resolver; /* the content of CONTAINER_RESOLVER */
};

struct resource_limit {
    uint64_t resource, soft, hard;
};

/* What a container's process may do. The sets of capabilities are masks. */
struct privileges {
    uint64_t uid, gid, umask;
    struct LIST_OF(const int64_t) groups;
    uint64_t bounding, effective, permitted, inheritable, ambient;
    struct LIST_OF(const struct resource_limit) limits;
    const int64_t *oom_score;
    bool no_new_privileges;
};

extern const struct shape container_shape, container_network_shape, privileges_shape;
