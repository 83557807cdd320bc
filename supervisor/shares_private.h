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
    bool is_mount; /* of --mount: it can go, or be made anew */
    bool is_late;  /* the server's own confinement does not let it in */
    bool is_told;  /* the server has it as it is */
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
    unsigned told_count, told_rules;
    bool is_serving, has_news, has_watcher;
    pid_t server, deputy;
    int deputy_socket;
    const char *state;          /* the product's own directory, once it is needed */
    const char *sandbox;        /* its name, once histories are kept */
    char locked_file[PATH_MAX]; /* as the server last told */
    char notice[PATH_MAX];
    enum notice_topic topic;
    bool has_told_of_holding; /* in this run */
    struct log_budget refusals;
    struct journal_cue cue;
    int cue_file; /* -1 if no share has a history */
    uint64_t pruned;
    bool has_grown; /* a history has */
    unsigned count;
    struct open_share items[FS_SHARES_MAX];
};

/* shares.c */
int shares_open_mount(struct shares *shares, const struct mount *mount, struct error *err);
/* Adds the guard's rules for the shares from `first` on. */
int shares_protect(struct shares *shares, unsigned first, struct error *err);
void shares_close_item(struct shares *shares, struct open_share *item);

/* shares_history.c: the store and the history of one live share. */
int shares_keep_aside(struct shares *shares, struct open_share *item, struct error *err);
void shares_close_aside(struct shares *shares, struct open_share *item);

/* shares_live.c. Takes up the directory that has taken a mount's place, if the guest may have that.
 */
bool shares_reopen(struct shares *shares, struct open_share *item);

/* shares_deputy.c. `socket` gets the server's end of a new one, if any share needs it. */
int shares_replace_deputy(struct shares *shares, int *socket, struct error *err);
void shares_end_deputy(struct shares *shares);
/* Passes on descriptors of the server's, by their numbers. A negative one stands for none. */
void shares_lend(const struct shares *shares, const int32_t numbers[2]);

/* shares_serve.c: the path in `outer` that `inner` makes read-only, or NULL. */
const char *shares_find_covered(const struct share *outer, const struct share *inner);

/* shares_shadows.c */
int shares_add_shadows(struct shares *shares, struct error *err);

/* Hides and undo are for a container's volumes, and not for its image. */
static inline bool shares_is_container_root(const struct open_share *item)
{
    return strcmp(item->share.guest, CONTAINER_ROOT) == 0;
}
