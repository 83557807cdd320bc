/*
 * All payload that the stack holds is in one capped pool of chunks, strung into chains. An empty
 * chain has no chunk, so an idle flow costs nothing here.
 */
#pragma once

#include "netstack/slice.h"

#define POOL_SIZE (64 * MIB)
#define POOL_CHUNK_SIZE (16 * KIB)
#define POOL_CHUNKS (POOL_SIZE / POOL_CHUNK_SIZE)

/* How many iovecs a view of `size` bytes can need. */
#define CHAIN_PIECES(size) ((size) / POOL_CHUNK_SIZE + 2)

/*
 * How full the pool may be for a chain to grow. Uploads stay for as long as a server does not
 * read, so they must leave room for what lets other flows start and go on.
 */
enum pool_share {
    POOL_FOR_UPLOADS = POOL_CHUNKS / 2,
    POOL_FOR_GREETINGS = POOL_CHUNKS * 3 / 4, /* bytes that wait for the supervisor's word */
    POOL_FOR_GUEST = POOL_CHUNKS,
};

/* Chunks are numbered from 1, so that a zeroed pool or chain is an empty one. */
struct pool {
    uint8_t *memory;
    uint16_t *next;
    unsigned used, ever_used;
    uint16_t warm, cold; /* free lists: still resident, and given back to the kernel */
};

struct chain {
    uint32_t size;
    uint16_t start; /* in the first chunk */
    uint16_t first, last;
};

void pool_destroy(struct pool *pool);
/* Gives the memory of free chunks back to the kernel. */
void pool_trim(struct pool *pool);

static inline bool pool_can_trim(const struct pool *pool)
{
    return pool->warm != 0;
}

static inline bool pool_has_room(const struct pool *pool, enum pool_share share)
{
    return pool->used < (unsigned)share;
}

/* Grows to `size` as far as the share allows. The new bytes are stale. Returns the new size. */
size_t chain_grow(struct pool *pool, struct chain *chain, size_t size, enum pool_share share);
/* Keeps the first `size` bytes. */
void chain_truncate(struct pool *pool, struct chain *chain, size_t size);
/* Drops the first `size` bytes. */
void chain_consume(struct pool *pool, struct chain *chain, size_t size);

static inline void chain_clear(struct pool *pool, struct chain *chain)
{
    chain_truncate(pool, chain, 0);
}

/* A view of bytes that the chain has. `storage` has CHAIN_PIECES(size) elements. */
struct slice chain_view(const struct pool *pool, const struct chain *chain, size_t offset,
                        size_t size, struct iovec *storage);
/* Overwrites bytes that the chain has. */
void chain_write(const struct pool *pool, const struct chain *chain, size_t offset,
                 struct slice bytes);

/* A chain can also be a queue of packets. A packet is added whole or not at all. */
#define CHAIN_PACKET_MAX (64 * KIB + 64)
bool chain_push_packet(struct pool *pool, struct chain *chain, struct slice head, struct slice body,
                       enum pool_share share);
/* `storage` has CHAIN_PIECES(CHAIN_PACKET_MAX) elements. */
struct slice chain_first_packet(const struct pool *pool, const struct chain *chain,
                                struct iovec *storage);
void chain_pop_packet(struct pool *pool, struct chain *chain);
