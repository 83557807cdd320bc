/* The device's end of the channel to the supervisor (proto/net.h): reports out, orders in. */
#pragma once

#include "base/buffer.h"
#include "devices/loop.h"
#include "netstack/netstack.h"

struct net_channel {
    int fd;
    struct loop_watch orders_watch, room_watch;
    bool has_orders;
    bool blocked; /* the supervisor has stopped reading */
    struct buffer reports;
    uint64_t reports_due;
    void *packet; /* room for the largest order */
};

void net_channel_begin(struct net_channel *channel, struct loop *loop);

/* Hands some orders to the stack. True if there may be more. */
bool net_channel_take_orders(struct net_channel *channel, struct netstack *stack, uint64_t now);

void net_channel_report(struct net_channel *channel, const struct net_report *report, uint64_t now);
/* Sends the reports if one is due. Returns when to call it again, or LOOP_NO_DEADLINE. */
uint64_t net_channel_flush(struct net_channel *channel, uint64_t now);
