/* What a bundle becomes: a sandbox, and a container in its guest. */
#pragma once

#include "oci/bundle.h"
#include "spec/options.h"

#define PLAN_ANNOTATION "agentvm.options"
#define PLAN_MOUNTS_MAX 1024

struct plan {
    struct options options;
    struct container container;
    struct texts secret_names, secret_values; /* the second as NAME=VALUE */
    uint64_t host_memory; /* for all our processes together, or 0 for no limit */
};

/* Each fills its part, in this order. */
typedef int plan_step(struct pool *pool, const struct bundle *bundle, struct plan *plan,
                      struct error *err);
plan_step plan_annotation, plan_resources, plan_mounts, plan_filter;

/* Of mounts.c. The guest has its own of these, and nothing of the host's is needed below them. */
bool plan_is_kernels(const char *destination);
/* The options that a mount may have, besides a filesystem's own. */
struct texts plan_mount_options(struct pool *pool);
