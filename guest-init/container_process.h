/* Becoming a process of the container's, as the OCI runtime specification describes one. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/*
 * For a request with "privileges". One that is "first" also makes the container's root, then closes
 * `report`, and waits for container_begin. Returns only on a failure, with its status.
 */
int container_process_execute(const json_t *request, int report, struct error *err);
