/* ICMP (RFC 792): echo, and the errors that make a refused datagram fail at once. */
#pragma once

#include <netinet/ip_icmp.h>

#include "netstack/flow.h"
#include "netstack/ip.h"

#define ICMP_QUOTED_SIZE 8 /* of the payload that an error is about */

bool icmp_input(struct netstack *stack, const struct ip_packet *packet);

/* Rewrites the echo message in place as the reply to the guest's ping, and sends it. */
void icmp_post_echo_reply(struct netstack *stack, const struct flow_key *key, uint8_t *message,
                          size_t size);
void icmp_post_unreachable(struct netstack *stack, const struct ip_packet *cause, uint8_t code);
