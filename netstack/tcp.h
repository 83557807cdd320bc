/*
 * TCP (RFC 9293) toward the guest. It only ever answers: the guest's SYN waits until the supervisor
 * has dialled, and from then on each direction is relayed with back-pressure.
 */
#pragma once

#include "netstack/flow.h"
#include "netstack/ip.h"

#define TCP_REMAINS_MAX 256

/*
 * TIME-WAIT, which needs only to repeat the last ACK. It lasts until newer connections push it out:
 * the link cannot delay a segment, and a timer would wake an idle sandbox.
 */
struct tcp_remains {
    struct flow_key key;
    uint32_t send_next, receive_next;
};

struct tcp_state {
    unsigned uploaders; /* connections among which the pool's share for uploads is divided */
    unsigned next_remains;
    struct tcp_remains remains[TCP_REMAINS_MAX];
};

bool tcp_input(struct netstack *stack, const struct ip_packet *packet);
