/* UDP and ping flows: datagrams relayed through an endpoint until it has been idle for a while. */
#pragma once

#include "base/clock.h"
#include "netstack/flow.h"

#define DATAGRAM_SINGLE_IDLE_NS (30 * NS_PER_S) /* after one datagram, such as a DNS query */
#define DATAGRAM_IDLE_NS (180 * NS_PER_S)
#define DATAGRAM_HELD_MAX (64 * KIB) /* for each flow, while the supervisor decides */

/* `header` is the guest's 8 bytes of UDP or ICMP header. A ping's `payload` includes them too. */
void datagram_relay(struct netstack *stack, const struct flow_key *key, const void *header,
                    struct slice payload);
