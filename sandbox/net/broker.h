/*
 * The firewall and the resolver, serving one network device. They need the event loop and nothing
 * else of the supervisor, so tests and benchmarks can run them alone.
 */
#pragma once

#include "proto/net.h"
#include "sandbox/net/policy.h"

/* Takes over `channel`. The audit log goes in `dir`. */
int broker_open(const struct policy_sources *sources, int channel, int dir, struct error *err);
/* Bytes a second in each direction, or 0 for no limit. */
void broker_set_rate(uint64_t rate);
struct net_counters broker_counters(void);
/* Lets go of the device, and completes the audit log. */
void broker_close(void);
/* After that: takes over the channel of another device. */
void broker_attach(int channel);
