/*
 * DNS over TCP (RFC 7766), as an endpoint inside the stack: TCP relays to it as to any server. It
 * takes one query at a time, and the next only when the reply has been read.
 */
#pragma once

#include "netstack/flow.h"

#define DNS_STREAM_QUERY_MAX 1024 /* the longest name, with room for EDNS options and padding */

struct endpoint *dns_stream_open(struct netstack *stack, struct flow *flow);
void dns_stream_reply(struct endpoint *endpoint, const void *message, size_t size);
