/*
 * How spares are found: each has an empty file, spares/KEY-TIME-NAME in the state directory.
 * Whoever removes that file has the spare to itself.
 */
#pragma once

#include "base/error.h"
#include "base/pool.h"

struct offer {
    const char *name; /* of the sandbox */
    const char *path;
};
struct offers LIST_OF(const struct offer);

/* `key` stands for all that a claim cannot change. */
const struct offer *offer_make(struct pool *pool, uint64_t key, const char *name,
                               struct error *err);
/* Oldest first. One may be left from a spare that was killed. */
struct offers offers_list(struct pool *pool, uint64_t key);
/* True for one caller alone. */
bool offer_take(const struct offer *offer);
/* Removes what killed spares have left, whatever their keys: offers, and sandboxes' directories. */
void offers_sweep(void);
