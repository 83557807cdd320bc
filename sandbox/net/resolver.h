/* The host's resolver: its hosts file, name servers and search domains, through c-ares. */
#pragma once

#include "base/util.h"

#define LOOKUP_ADDRESSES_MAX 32

struct answer {
    unsigned rcode;
    /* Of a lookup of addresses, which follows aliases: */
    uint32_t addresses[LOOKUP_ADDRESSES_MAX];
    unsigned count;
    uint32_t ttl;
    bool ipv6_only;
    /* Of any other: the whole reply, or NULL if none came. */
    const void *reply;
    size_t reply_size;
};

/* Embed it zeroed, set the callback, and find the rest with container_of. */
struct lookup {
    /* Called once, perhaps from within resolver_ask. */
    void (*answered)(struct lookup *lookup, const struct answer *answer);
    struct query *query;
};

/* `type` is a record type. Type A alone uses the hosts file and the search domains. */
void resolver_ask(struct lookup *lookup, const char *name, uint16_t type);
/* The callback will not be called. Harmless if nothing was asked. */
void resolver_cancel(struct lookup *lookup);
