/* The file server's two containers. Both grow as needed: their users set the bounds. */
#pragma once

#include "base/util.h"

/*
 * Numbers for the guest to hold in place of pointers: a slot, and above it the count of that
 * slot's earlier uses, so that a stale or forged number finds nothing. The first one given is 1.
 */
struct id_table {
    struct id_slot {
        void *item;
        uint32_t generation, next_free;
    } * slots;
    uint32_t capacity, end, first_free, count;
};

uint64_t id_table_add(struct id_table *table, void *item);
void *id_table_find(const struct id_table *table, uint64_t id);
void id_table_remove(struct id_table *table, uint64_t id);
/* Rebuilds a table, slot by slot: adds the next one, which is vacant if `item` is NULL. */
uint64_t id_table_append(struct id_table *table, void *item, uint32_t generation);

/* Embed it, and find the rest with container_of. Keys may repeat. */
struct hash_link {
    struct hash_link *next;
    uint64_t key;
};

struct hash_table {
    struct hash_link **buckets;
    unsigned bits;
    size_t count;
};

void hash_table_add(struct hash_table *table, struct hash_link *link);
void hash_table_remove(struct hash_table *table, struct hash_link *link);
/* The next link with that key, or the first if `after` is NULL. */
struct hash_link *hash_table_find(const struct hash_table *table, uint64_t key,
                                  const struct hash_link *after);

static inline uint64_t hash_mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15); /* 2^64 over the golden ratio */
    return hash ^ hash >> 29;
}
