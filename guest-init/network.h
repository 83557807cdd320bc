/* The guest's side of the network. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* Once the root is in place. `network` is the supervisor's network_configuration. */
int network_configure(const json_t *network, struct error *err);
