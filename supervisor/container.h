/* What a supervisor does besides for a container, in whose network namespace it runs. */
#pragma once

#include "proto/container.h"
#include "proto/link.h"

struct sandbox;

/* The payload of LINK_BEGIN. */
const char *container_describe_network(const struct sandbox *sandbox, struct pool *pool);
