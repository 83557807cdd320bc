#include "proto/container.h"

static const char *const sources[] = {"share", "own", "filesystem", NULL};
static const struct shape source_shape = SHAPE_OF_WORDS(sources);

/* clang-format off */
static const struct shape mount_shape = SHAPE(container_mount,
    MEMBER(container_mount, target, "target", MEMBER_REQUIRED),
    MEMBER_AS(container_mount, kind, "kind", source_shape, MEMBER_REQUIRED),
    MEMBER(container_mount, source, "source", MEMBER_SPARSE),
    MEMBER(container_mount, data, "data", MEMBER_SPARSE),
    MEMBER(container_mount, flags, "flags", MEMBER_SPARSE),
    MEMBER(container_mount, copies_up, "copies-up", MEMBER_SPARSE));

const struct shape container_shape = SHAPE(container,
    MEMBER(container, hostname, "hostname", MEMBER_REQUIRED),
    MEMBER(container, domainname, "domainname", MEMBER_SPARSE),
    MEMBER_AS(container, mounts, "mounts", mount_shape, MEMBER_LIST),
    MEMBER(container, masked_paths, "masked-paths", MEMBER_SPARSE),
    MEMBER(container, read_only_paths, "read-only-paths", MEMBER_SPARSE),
    MEMBER(container, sysctls, "sysctls", MEMBER_SPARSE),
    MEMBER(container, limits, "limits", MEMBER_SPARSE),
    MEMBER(container, seccomp, "seccomp", MEMBER_SPARSE),
    MEMBER(container, resolver, "resolver", MEMBER_SPARSE),
    MEMBER(container, owns_network, "owns-network", MEMBER_SPARSE));

static const struct shape address_shape = SHAPE(container_address,
    MEMBER(container_address, address, "address", MEMBER_REQUIRED),
    MEMBER(container_address, prefix, "prefix", MEMBER_REQUIRED));

const struct shape container_network_shape = SHAPE(container_network,
    MEMBER_AS(container_network, addresses, "addresses", address_shape, MEMBER_LIST),
    MEMBER(container_network, resolver, "resolver", MEMBER_REQUIRED));

static const struct shape limit_shape = SHAPE(resource_limit,
    MEMBER(resource_limit, resource, "resource", MEMBER_REQUIRED),
    MEMBER_AS(resource_limit, soft, "soft", shape_bits, MEMBER_REQUIRED),
    MEMBER_AS(resource_limit, hard, "hard", shape_bits, MEMBER_REQUIRED));

const struct shape privileges_shape = SHAPE(privileges,
    MEMBER(privileges, uid, "uid", 0),
    MEMBER(privileges, gid, "gid", 0),
    MEMBER(privileges, umask, "umask", 0),
    MEMBER_AS(privileges, groups, "groups", shape_integer, MEMBER_LIST | MEMBER_SPARSE),
    MEMBER(privileges, bounding, "bounding", MEMBER_SPARSE),
    MEMBER(privileges, effective, "effective", MEMBER_SPARSE),
    MEMBER(privileges, permitted, "permitted", MEMBER_SPARSE),
    MEMBER(privileges, inheritable, "inheritable", MEMBER_SPARSE),
    MEMBER(privileges, ambient, "ambient", MEMBER_SPARSE),
    MEMBER_AS(privileges, limits, "limits", limit_shape, MEMBER_LIST | MEMBER_SPARSE),
    MEMBER_AS(privileges, oom_score, "oom-score", shape_integer, 0),
    MEMBER(privileges, no_new_privileges, "no-new-privileges", MEMBER_SPARSE));
/* clang-format on */
