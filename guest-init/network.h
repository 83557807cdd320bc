/* The guest's side of the network. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* Brings the interfaces up, which is the same for every sandbox. */
int network_prepare(struct error *err);

/* Once the root is in place. */
int network_provide_resolver(struct error *err);

/* After that, and after a restore. `network` is network_configuration's. */
int network_configure(const json_t *network, struct error *err);
