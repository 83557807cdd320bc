/*
 * The gateway's DNS service. Only a query's name and type go to the supervisor, so no other byte
 * of it can carry data out. The supervisor's answer is worded here, to suit the query.
 */
#pragma once

#include "netstack/flow.h"

#define DNS_PORT 53

struct dns {
    uint16_t serial;
    struct dns_question *questions[NET_QUESTIONS_MAX];
};

/* One query, from the UDP port or the TCP connection that `asker` names. */
bool dns_input(struct netstack *stack, const struct flow_key *asker, struct slice message);
/* NET_ADDRESSES or NET_RECORDS. */
void dns_answer(struct netstack *stack, const struct net_order *order, const void *payload,
                size_t size);
void dns_destroy(struct dns *dns);
