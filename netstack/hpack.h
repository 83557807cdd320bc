/*
 * Reads a client's HTTP/2 header blocks (RFC 7541) for one thing: the host that each one names. Of
 * the dynamic table it keeps only what that takes. The client is hostile, so a block that servers
 * could read in different ways is invalid.
 */
#pragma once

#include "base/util.h"
#include "proto/net.h"

#define HPACK_ENTRIES_MAX 2048 /* all that a table of 64 KiB can hold; the default is 4 KiB */
#define HPACK_HOSTS_MAX 8      /* different ones in one connection */

struct hpack_entry {
    uint8_t field; /* an enum field, of hpack.c */
    uint8_t host;  /* its place in `hosts`, if the field names one */
};

/*
 * Zeroed, it is at the start of a connection. Evictions are not followed: entries are counted from
 * the newest, and a server ends the connection when it is asked for one that it has evicted.
 */
struct hpack {
    struct hpack_entry entries[HPACK_ENTRIES_MAX]; /* a ring */
    uint64_t entries_added;
    char hosts[HPACK_HOSTS_MAX][NET_NAME_SIZE];
    unsigned host_count;
};

/* False if the block is invalid. `host` points into `table`, or is NULL if the block names none. */
bool hpack_read_host(struct hpack *table, const uint8_t *block, size_t size, const char **host);
