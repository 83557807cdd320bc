/* Forwarded ports: the host's connections to servers in the guest, and the other way round. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* `network` has the "host-ports" that appear on the guest's loopback, and "ssh-agent". */
int relay_listen(const json_t *network, struct error *err);
/* For a container that has been connected. */
int relay_listen_for_visits(struct error *err);
/* Listens on these ports of the loopback for the host's, and on no others. */
int relay_show_host_ports(const json_t *host_ports, struct error *err);
