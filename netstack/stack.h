/* The state that the parts of the stack share. Nothing outside netstack/ sees it. */
#pragma once

#include "netstack/dns.h"
#include "netstack/flow.h"
#include "netstack/fragment.h"
#include "netstack/link.h"
#include "netstack/netstack.h"
#include "netstack/pool.h"
#include "netstack/rate.h"
#include "netstack/tcp.h"
#include "netstack/timer.h"

/* The large tables come last, so that an idle stack touches only its first page. */
struct netstack {
    struct netstack_host *host;
    uint64_t now;
    uint64_t seed;
    struct net_counters counters;
    struct timers timers;
    struct timer counters_timer, trim_timer, retry_timer;
    struct link link;
    struct rate to_host, to_guest;
    struct fragments fragments;
    struct pool pool;
    struct flows flows;
    struct tcp_state tcp;
    struct dns dns;
    /* For one datagram at a time. It does not outlast the function that fills it. */
    uint8_t scratch[NET_PAYLOAD_MAX + 1];
};

void stack_report(struct netstack *stack, const struct net_report *report);
void stack_count_malformed(struct netstack *stack);
void stack_count_over_limit(struct netstack *stack);

static inline void stack_set_timer(struct netstack *stack, struct timer *timer, uint64_t delay)
{
    timer_set(&stack->timers, timer, stack->now + delay);
}
