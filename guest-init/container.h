/* The guest of a container: see proto/container.h. */
#pragma once

#include <jansson.h>

#include "proto/container.h"
#include "proto/link.h"

/* Does nothing unless the configuration has a "container". */
int container_configure(const json_t *configuration, struct error *err);
/* NULL in any other guest. */
const struct container *container_get(void);

/* For a new process of the container's. */
int container_open_cgroup(void);
/* Takes LINK_BEGIN: connects the container, and lets its first process go on. */
int container_begin(struct link *link, const struct link_frame *frame, struct error *err);
/* Whether the kernel has killed any of its processes for lack of memory. */
bool container_ran_out_of_memory(void);
