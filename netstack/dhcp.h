/* A DHCP server (RFC 2131) with one address to give. init does not wait for it, but others ask. */
#pragma once

#include "netstack/netstack.h"

#define DHCP_SERVER_PORT 67
#define DHCP_CLIENT_PORT 68

bool dhcp_input(struct netstack *stack, struct slice payload);
