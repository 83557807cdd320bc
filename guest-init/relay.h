/* Forwarded ports: the host's connections to servers in the guest, and the other way round. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* `host_ports` is an array of the host's ports that appear on the guest's loopback. */
int relay_listen(const json_t *host_ports, struct error *err);
