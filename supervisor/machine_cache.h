/*
 * The cache of start snapshots and their working sets. A file appears in it whole or not at all, so
 * concurrent runs need no lock. One serves only until the host reboots, after which reading it from
 * a disk would be no faster than a boot. So it is never synced, and is best kept on a tmpfs.
 */
#pragma once

#include <sys/stat.h>

#include "base/error.h"

#define MACHINE_CACHE_FILES_MAX 32          /* a snapshot and its working set are two */
#define MACHINE_CACHE_BYTES_MAX (256 * MIB) /* besides the newest. The default size takes 90 */

struct machine_cache {
    int dir;
    char host_boot[9];
    uint64_t key;
};

/* Then add to the key all that the guest has seen by its ready point. */
int machine_cache_open(struct machine_cache *cache, struct error *err);
void machine_cache_add(struct machine_cache *cache, const void *bytes, size_t size);
void machine_cache_add_file(struct machine_cache *cache, const struct stat *file);

/* The file, read-only, or -1 if there is none or it was changed since it was stored. */
int machine_cache_find(const struct machine_cache *cache);
void machine_cache_remove(const struct machine_cache *cache);

/* An empty file with no name, for machine_cache_store once it is written. */
int machine_cache_begin(const struct machine_cache *cache, struct error *err);
/* For before a snapshot is stored. */
void machine_cache_make_room(const struct machine_cache *cache);
int machine_cache_store(const struct machine_cache *cache, int file, struct error *err);
