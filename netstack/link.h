/* Ethernet and ARP, and the queue of frames for which the guest has no room yet. */
#pragma once

#include <net/ethernet.h>

#include "netstack/netstack.h"
#include "netstack/pool.h"

#define LINK_GATEWAY_MAC "\x52\x55\xc0\xa8\x7f\x01"
#define LINK_BACKLOG_MAX (256 * KIB) /* past it, replies are lost as on any busy link */

struct link {
    struct netstack_link guest;
    uint8_t guest_mac[ETH_ALEN]; /* wherever the last frame came from */
    uint16_t next_ip_id;
    bool full; /* the guest has refused a frame since the last link_flush */
    struct chain backlog;
};

void link_init(struct link *link);

/* This and every other *_input return false for a malformed packet. */
bool link_input(struct netstack *stack, struct slice frame, bool offloaded);

struct ether_header link_header(const struct link *link, uint16_t type);
/* Now or not at all, for a sender that can try again. */
bool link_send(struct netstack *stack, const struct netstack_frame *frame);
/* Now, or later from the backlog. */
void link_post(struct netstack *stack, struct slice head, struct slice body);
void link_flush(struct netstack *stack);
