/*
 * The changes that a store (history/held.h) holds back, set against the host's files. Each path has
 * up to three versions: the guest's, the host's, and the base from which the guest began.
 */
#pragma once

#include "base/clock.h"
#include "guard/guard.h"
#include "history/held.h"
#include "spec/record.h"

#define CHANGES_MAX 1000000
#define FILE_CLOCK_TICK_NS (20 * NS_PER_MS) /* twice that of a kernel with HZ=100 */

/* A sandbox in review mode, or else a live share. */
struct review_place {
    const char *sandbox, *root;
};

/* Of a repository that the host has, in the order in which they are written. */
enum git_part {
    PART_PLAIN, /* as any other file */
    PART_OBJECT,
    PART_INDEX,
    PART_REF,
    PART_HEAD,
    PART_STATE, /* of the last or the unfinished command, such as MERGE_HEAD */
    PART_LOG,
    PART_REFTABLE,
    PART_PACKED_REFS, /* never written: its entries become changes of their own */
};

enum weight {
    WEIGHT_REAL,
    WEIGHT_MOOT,    /* it is never shown or applied, but the guest goes on seeing it */
    WEIGHT_SETTLED, /* the same, since an apply has dealt with it */
    WEIGHT_NONE,    /* the guest may as well see the host's */
};

enum side {
    SIDE_HOST = 'a',
    SIDE_WANTED = 'b', /* what apply writes. Only the stage has it */
    SIDE_BASE = 'c',
    SIDE_GUEST = 'g',
};

struct path_change {
    const char *path; /* checked: relative, with no empty, "." or ".." component */
    size_t number;    /* in the list, and its name in the stage */
    /* A mode of 0 says that there is nothing. */
    struct stamp guest, host;
    struct held_base base;
    mode_t wanted;                 /* the mode that apply gives it */
    uint64_t based_ns, written_ns; /* when the base was recorded, and the guest's last changed */
    const char *identity;          /* of its file in the store, which any change alters; or "" */
    const char *text;              /* of a ref that is only in packed-refs */

    enum weight weight;
    bool has_base, is_hidden;
    bool is_git;       /* a repository's metadata */
    bool host_runs;    /* it would be held back in a live share */
    bool waits;        /* the same, for what it says and not for its path */
    bool is_outdated;  /* the host no longer has the base */
    bool host_changed; /* the same, and that stands in the way */
    bool is_merged;    /* so that the host's change is no conflict */
    bool is_meant;     /* by the user's paths */
    bool is_chosen;    /* the same, and real */
    bool is_ignored;   /* by git */
    bool is_partial;   /* only some of its hunks are wanted */
    bool is_applied, is_released;
    const char *objection; /* why apply refuses it, whatever --force says */
    bool is_stranded;      /* the source of a rename whose other half is refused */

    const char *git_dir; /* the host's repository that it is in, or NULL */
    enum git_part part;
    bool is_left;         /* the host's stays, and that settles it */
    bool host_has_it;     /* though in packed-refs */
    const char *lands_at; /* the same, but the guest's is written there */
};

struct changes {
    struct pool *pool;
    const struct record *record; /* NULL for a live share */
    struct guard_root root;
    struct guard guard;
    struct held store; /* its top is -1 if there is none */
    const char *store_path;
    int stage, stage_lock; /* -1 until it is needed */
    const char *stage_path;
    struct LIST_OF(struct path_change) items; /* a directory comes before what is in it */
    struct map by_path;
    struct texts scaffolds;
    struct texts asked_for;  /* the user's paths, from the top */
    const char *unreachable; /* the start of a path that is too long, if there is one */
    struct map planned_refs; /* for repository.h */
};

/* `changes` starts zeroed. */
int changes_open(struct pool *pool, struct changes *changes, const struct review_place *place,
                 struct error *err);
/* For whoever will take changes out of the store. The file server goes on adding to it. */
int changes_lock(struct changes *changes, bool waits, struct error *err);
/* Reads and weighs them. `skims` leaves out what is in directories that the host does not have, and
 * fails if the rest would take long. */
int changes_load(struct changes *changes, bool skims, struct error *err);
/* If `paths` is empty, all are meant. It fails if one means nothing that is `at_most` that weight.
 */
int changes_choose(struct changes *changes, struct texts paths, enum weight at_most,
                   struct error *err);
void changes_free(struct changes *changes);
#define AUTO_CHANGES __attribute__((cleanup(changes_free)))

/* Directories are made and removed with the files, but count for nothing by themselves. */
static inline bool change_is_of_file(const struct path_change *change)
{
    return (change->guest.mode && !S_ISDIR(change->guest.mode)) ||
           (change->host.mode && !S_ISDIR(change->host.mode));
}

static inline bool change_conflicts(const struct path_change *change)
{
    return change->host_changed && !change->is_merged && !change->part;
}

size_t changes_count_files(const struct changes *changes);
const char *changes_identity(struct pool *pool, const struct stat *file);

/* A path of the share, or with `held` of the store, reached through no link. Failures set errno. */
int changes_open_path(const struct changes *changes, bool held, const char *path, int flags);
/* The same for the directory that holds it. */
int changes_open_parent(const struct changes *changes, bool held, const char *path);
/* If that fails, the mode is 0, and errno says why. */
struct stat changes_stat(const struct changes *changes, const char *path);
