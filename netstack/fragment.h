/*
 * Reassembly of IPv4 fragments, for large datagrams from a guest (or a container in it) with a
 * small MTU. The sender is one queue away, so fragments must come in order, with no gap or overlap.
 */
#pragma once

#include "base/clock.h"
#include "netstack/ip.h"

#define FRAGMENT_DATAGRAMS_MAX 4 /* a further one takes the place of the oldest */
#define FRAGMENT_LIFETIME_NS NS_PER_S

struct fragment {
    uint16_t id;
    size_t offset;
    bool last;
};

struct reassembly {
    uint8_t *bytes; /* NULL while it is free */
    size_t size;
    uint64_t started_at;
    uint32_t source, destination;
    uint16_t id;
    uint8_t protocol;
};

struct fragments {
    struct reassembly datagrams[FRAGMENT_DATAGRAMS_MAX];
};

/* False if it does not fit. The last one sets `whole` to the payload, for the caller to free. */
bool fragments_add(struct fragments *fragments, const struct ip_packet *packet,
                   const struct fragment *fragment, uint64_t now, struct iovec *whole);
void fragments_clear(struct fragments *fragments);
