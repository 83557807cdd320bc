/* A container's filesystems. */
#pragma once

#include "proto/container.h"

/* For its first process, in a new mount namespace, with a terminal as its input if it has one. */
int container_root_enter(const struct container *container, bool has_terminal, struct error *err);
