/*
 * A stack with a scripted world around it, for tests and fuzzers: a clock that moves when told to,
 * a guest that collects frames, a supervisor that collects reports, and endpoints in memory. It
 * aborts on a frame that is not well formed, and on a report that breaks proto/net.h.
 */
#pragma once

#include "base/buffer.h"
#include "base/clock.h"
#include "netstack/netstack.h"
#include "tests/net/packets.h"

#define RIG_UNLIMITED SIZE_MAX

struct rig {
    struct netstack_host host;
    struct netstack *stack;
    struct netstack_link link;
    uint64_t now, due;
    size_t room; /* how many more frames the guest takes */
    struct buffer frames, reports;
    struct net_counters counters;
    uint16_t segment_size; /* of the frame taken last */
    uint32_t open[NET_FLOWS_MAX];
};

extern struct rig rig;

/* Call rig_wake after changing one. */
struct server {
    struct endpoint endpoint;
    uint32_t id;
    struct buffer to_guest, from_guest;
    size_t room; /* how many more bytes it takes */
    unsigned writes;
    bool ends;                   /* after `to_guest` */
    int read_error, write_error; /* the first comes after `to_guest` */
    bool shut_down, closed;
};

/* The link takes partial checksums and large segments if `offloads`. */
void rig_start(uint64_t seed, uint16_t mtu, bool offloads);
void rig_stop(void);

/* Each of these ends by running the stack until it has nothing to do at this time. */
void rig_run(void);
void rig_wait(uint64_t duration);
void rig_input(const struct frame *frame);
void rig_send(struct packet packet);
void rig_order(struct net_order order, const void *payload, size_t size);
void rig_connect(struct server *server, uint32_t id, uint32_t flags);
void rig_wake(const struct server *server);
void rig_serve(struct server *server, const void *bytes, size_t size);

/* Each takes the oldest, or returns false or NULL. A frame is good until the next is taken. */
const struct frame *rig_take_frame(void);
bool rig_take_packet(struct packet *packet);
bool rig_take_report(struct net_report *report);

void server_free(struct server *server);
