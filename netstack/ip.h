/* IPv4 (RFC 791). Options are skipped, never obeyed. Addresses are in host byte order. */
#pragma once

#include <netinet/ip.h>

#include "netstack/netstack.h"

#define IP_PAYLOAD_MAX (IP_MAXPACKET - sizeof(struct iphdr))

struct ip_packet {
    uint32_t source, destination;
    uint8_t protocol;
    bool offloaded; /* the checksum of its TCP or UDP is not filled in */
    struct slice payload;
};

bool ip_input(struct netstack *stack, struct slice bytes, bool offloaded);

/* Whether the checksum of a TCP or UDP packet is right, or need not be. */
bool ip_payload_is_intact(const struct ip_packet *packet);

/* The header of an unfragmented packet. */
struct iphdr ip_header(const struct ip_packet *packet);

/* As link_send. The packet fits the link, or `offload` says how it is to be cut. */
bool ip_send(struct netstack *stack, const struct ip_packet *packet,
             const struct netstack_offload *offload);
/* As link_post, in fragments if need be. */
void ip_post(struct netstack *stack, const struct ip_packet *packet);
