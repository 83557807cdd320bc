/*
 * Changes that are held back: all of those of a sandbox in review mode, and in a live share those
 * to files that the host runs. Showing, applying and discarding them needs no guest.
 */
#pragma once

#include "core/caller.h"
#include "core/comparison.h"
#include "core/review/apply.h"

/*
 * `where` is a sandbox's name; or a live share's path, with a slash or as "."; or NULL, for this
 * directory's sandbox in review mode, or else the nearest directory from here up with held changes.
 */
int review_locate(struct pool *pool, const char *where, struct review_place *place,
                  struct error *err);

/* To add to an error: how to point a sandbox whose workspace is gone at this directory; or "". */
const char *review_hint_at_moved(struct pool *pool);

/* In each of these, `paths` chooses among the changes; if it is empty, all are meant. */
int review_diff(struct caller *caller, const struct review_place *place, struct texts paths,
                const struct patch_output *output, struct diff *diff, struct error *err);

enum apply_flag {
    APPLY_FORCE = 1 << 0, /* overwrites what has changed on the host */
    APPLY_ASKS = 1 << 1,  /* about each hunk */
};
/* That some were refused is no failure. */
int review_apply(struct caller *caller, const struct review_place *place, struct texts paths,
                 unsigned flags, struct applied *applied, struct error *err);

struct discarded {
    struct texts paths;
};
extern const struct shape discarded_shape;
int review_discard(struct caller *caller, const struct review_place *place, struct texts paths,
                   struct discarded *discarded, struct error *err);

/* The files that a live share holds back, if any of them was changed since then. */
struct texts review_list_held(struct pool *pool, const char *root, uint64_t since_ns);
/* For an undo: the guest gets back the held files of a live share that it has removed since then.
 */
void review_forget_removals(struct pool *pool, const char *root, uint64_t since_ns);

/* The sandbox that a workspace under review gets when nothing else keeps one. */
const char *review_name_for(struct pool *pool, const char *workspace);
/* In review mode: lets the guest follow the host again in all that it has not really changed. */
void review_prepare_run(struct pool *pool, const char *name);
/* Stops a workspace's own sandbox after a run, unless it is still in use. Any other goes on
 * running. */
int review_finish_run(struct caller *caller, const char *name, struct error *err);

/* Fails with ERROR_REFUSED if dropping the sandbox would lose changes. */
int review_check_applied(struct caller *caller, const char *name, struct error *err);
