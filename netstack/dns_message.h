/*
 * DNS messages (RFC 1035, and RFC 6891 for EDNS): the guest's query in, our reply out. Neither the
 * query nor the resolver's reply is trusted.
 */
#pragma once

#include <arpa/nameser.h>

#include "netstack/wire.h"
#include "proto/net.h"

#define DNS_UDP_MAX 4096 /* the largest datagram that we offer to take or send */

struct dns_query {
    uint16_t id, flags, type;
    uint16_t udp_size; /* how large a reply the guest takes */
    bool edns;
    /* Other than ns_r_noerror if we answer it ourselves, with this. */
    uint16_t rcode;
    /* As it was asked, since some resolvers check the case of its letters. It may be empty. */
    uint16_t question_size;
    uint8_t question[NS_MAXCDNAME + NS_QFIXEDSZ];
    char name[NET_NAME_SIZE];
};

/* False if it is not even a query, and gets no reply. */
bool dns_parse_query(const uint8_t *message, size_t size, struct dns_query *query);

/* Each writes a whole reply. One that would not fit is sent without records, marked truncated. */
void dns_write_addresses(struct writer *reply, const struct dns_query *query, uint16_t rcode,
                         uint32_t ttl, const void *addresses, size_t count);
void dns_write_records(struct writer *reply, const struct dns_query *query, const uint8_t *upstream,
                       size_t size);
