/* A share's journals, read and checked. */
#pragma once

#include "history/store.h"
#include "proto/shape.h"

struct byte_range {
    uint64_t offset, length;
};

/* One record of a change that was made, or may have been. */
struct deed {
    const struct journal_record *record;
    const char *path, *second;
    const char *kept; /* where its old content is, if it has any */
    struct LIST_OF(const struct byte_range) ranges;
};
struct deeds LIST_OF(const struct deed);

struct step {
    const char *id, *sandbox, *command; /* no sandbox for an undo or an apply */
    uint64_t time, files;
    const char *damage; /* why the rest of its run cannot be read. It then has no deeds */

    const struct history_run *run;
    uint64_t began_ns;
    struct deeds deeds;
    struct texts
        paths; /* that it has left changed, but for git's index, which even a look rewrites */
};
struct steps LIST_OF(struct step);
extern const struct shape step_shape;

/* Oldest first, of the runs that have changed something since then. */
struct steps steps_load(struct pool *pool, const char *share, uint64_t since_ns);
/* The deeds of them all, newest first. */
struct deeds steps_deeds(struct pool *pool, struct steps steps);

/* Whether it is relative, with no empty, "." or ".." component. */
bool path_is_plain(const char *path);
/* The length of the start of `path` that is a repository's .git, or 0. */
size_t path_git_length(const char *path);
bool path_is_git_index(const char *path);
