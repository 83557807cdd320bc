/*
 * Finds the name that a connection claims to be for: the SNI of TLS, or the host of each HTTP
 * request. Sites share addresses, so the address alone does not say whom the guest talks to. No
 * byte of a greeting or of a request's head is cleared before all of it has been read.
 */
#pragma once

#include "base/util.h"
#include "proto/net.h"

#define SNIFF_HELD_MAX (32 * KIB) /* the longest ClientHello, or head of a request */

struct sniffer;

struct sniff_result {
    size_t cleared; /* how many of the bytes may go to the server */
    bool has_claim; /* but only once the supervisor has passed this */
    enum net_claim claim;
    bool done; /* there is nothing more to find in this connection */
};

struct sniffer *sniffer_create(void);
void sniffer_destroy(struct sniffer *sniffer);

/*
 * `bytes` are the first, up to SNIFF_HELD_MAX, of those not cleared yet. `ended`: the guest has
 * closed its side. With a claim, `name` is set.
 */
struct sniff_result sniffer_read(struct sniffer *sniffer, const uint8_t *bytes, size_t size,
                                 bool ended, char name[NET_NAME_SIZE]);
