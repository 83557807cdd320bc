/* What shares.c opens and shares_serve.c hands out. */
#pragma once

#include "base/log.h"
#include "guard/guard.h"
#include "guard/outer.h"
#include "history/held_places.h"
#include "history/journal.h"
#include "history/store.h"
#include "proto/fs.h"
#include "supervisor/shares.h"

struct open_share {
    struct share share;
    const char *given; /* the host's path, as the spec has it */
    char *resolved;
    int fd;      /* the directory, or the one that holds the single file */
    int history; /* the directory for its journals, or -1 */
    const char *history_path;
    struct held store;
};

struct shares {
    const struct spec *spec;
    struct pool pool;
    struct texts shadows;
    bool are_shadows_fixed;        /* they are mount points, which init mounts */
    struct outer_repository outer; /* of the workspace */
    const char *alias;
    struct guard guard;
    int channel;
    char locked_file[PATH_MAX]; /* as the server last told */
    char notice[PATH_MAX];
    enum notice_topic topic;
    bool has_told_of_holding; /* in this run */
    struct log_budget refusals;
    struct journal_cue cue;
    int cue_file; /* -1 if no share has a history */
    uint64_t pruned;
    unsigned count;
    struct open_share items[FS_SHARES_MAX];
};

int shares_add_shadows(struct shares *shares, struct error *err);

/* Hides and undo are for a container's volumes, and not for its image. */
static inline bool shares_is_container_root(const struct open_share *item)
{
    return strcmp(item->share.guest, CONTAINER_ROOT) == 0;
}
