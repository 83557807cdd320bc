/*
 * What a build depends on, found on the host so that an unchanged one needs no builder. This reads
 * only so much of a Dockerfile. Where it is in doubt it takes in too much, which costs a run of the
 * builder and never gives an old image.
 */
#pragma once

#include "base/pool.h"

struct inputs {
    struct texts images;  /* that FROM and --from name, but for stages */
    struct texts sources; /* globs, from the top of the context */
};

struct inputs inputs_find(struct pool *pool, const char *dockerfile);

/* Adds the state of each source to `hash`, but for what `ignored`, a .dockerignore, leaves out. */
uint64_t inputs_hash_sources(uint64_t hash, struct texts sources, const char *context,
                             const char *ignored);
