/*
 * A socket that the supervisor has dialled, as an endpoint of the stack. It is written with write
 * and writev alone: any call that takes an address could aim a UDP socket somewhere else.
 */
#pragma once

#include "devices/loop.h"
#include "netstack/netstack.h"

/* Takes `fd`, and wakes the flow `id` whenever it becomes ready. */
struct endpoint *net_socket_open(struct loop *loop, struct netstack *stack, uint32_t id, int fd);
