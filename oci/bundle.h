/* What config.json says, as far as we act on it ourselves. The names are the specification's. */
#pragma once

#include "proto/shape.h"

#define BUNDLE_CONFIG "config.json"

struct oci_user {
    uint64_t uid, gid;
    const int64_t *umask;
    struct LIST_OF(const int64_t) groups;
};

struct oci_capabilities {
    struct texts bounding, effective, permitted, inheritable, ambient;
};

struct oci_rlimit {
    const char *type;
    uint64_t soft, hard;
};

struct oci_box {
    uint64_t height, width;
};

struct oci_process {
    bool terminal, no_new_privileges;
    const struct oci_box *console_size;
    const struct oci_user *user;
    struct texts args, env;
    const char *cwd;
    const struct oci_capabilities *capabilities;
    struct LIST_OF(const struct oci_rlimit) rlimits;
    const int64_t *oom_score;
};

struct oci_root {
    const char *path;
    bool read_only;
};

struct oci_mount {
    const char *destination, *type, *source;
    struct texts options;
};

/* A namespace, or a device. */
struct oci_item {
    const char *type, *path;
};

/* One of memory, cpu and pids. A number that is not positive sets no limit. */
struct oci_controller {
    uint64_t limit, quota, period;
    const char *cpus;
};

struct oci_resources {
    const struct oci_controller *memory, *cpu, *pids;
    struct texts unified; /* NAME=VALUE */
};

struct oci_linux {
    struct LIST_OF(const struct oci_item) namespaces, devices;
    const struct oci_resources *resources;
    struct texts sysctls, masked_paths, read_only_paths;
};

struct bundle {
    const char *path;
    json_t *json; /* all of it, for as long as the process lasts */

    const char *version, *hostname, *domainname;
    struct oci_root *root; /* its path is made absolute, as a bind's source is */
    const struct oci_process *process;
    struct LIST_OF(struct oci_mount) mounts;
    struct texts annotations; /* KEY=VALUE */
    const struct oci_linux *linux_part;
};

/* Fails too if it asks for what a VM cannot give. */
struct bundle *bundle_load(struct pool *pool, const char *directory, struct error *err);
/* From a file that holds a process alone; or with `key`, from that member of it. */
struct oci_process *bundle_load_process(struct pool *pool, const char *path, const char *key,
                                        struct error *err);

/* NULL if it stays in the host's. */
const struct oci_item *bundle_namespace(const struct bundle *bundle, const char *type);
bool bundle_is_bind(const struct oci_mount *mount);
/* Whether it only holds the namespaces of a pod. Nothing of its image is then run, anywhere. */
bool bundle_is_pod_holder(const struct bundle *bundle);
