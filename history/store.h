/*
 * Where journals lie: history/SHARE/WRITER/RUN/ in the state directory. A file server can write
 * only below its own WRITER, so the two names above that are believed.
 */
#pragma once

#include "base/error.h"
#include "base/pool.h"
#include "history/format.h"

#define HISTORY_DIRECTORY "history"

struct history_run {
    const char *path;
    const char *sandbox; /* "" for an undo */
    bool is_live;        /* its writer may add to it */
    struct journal_header header;
};
struct history_runs LIST_OF(const struct history_run);

/* The directory for the share that `root` is. It stays the same when that is renamed. */
const char *history_path(struct pool *pool, int root, struct error *err);
/* Makes a WRITER, and returns it locked. `path` gets its path. */
int history_open_writer(struct pool *pool, int root, const char *sandbox, const char **path,
                        struct error *err);

/* Appends those of one share, in no order. What cannot be read is passed over. */
void history_list_runs(struct pool *pool, const char *share, struct history_runs *runs);
/* The time of the latest change that has been pruned there, or 0. */
uint64_t history_horizon(const char *share);

/* Removes the oldest runs of all shares, until at most `limit` bytes are kept. It can take long. */
void history_prune(uint64_t limit);
/* False for a minute after a pruning that had many runs to look at. */
bool history_is_pruning_due(void);
