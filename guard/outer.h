/*
 * The repository of a linked worktree or a submodule, which lies outside that directory. A guest
 * may have written the `.git` file that points there, so the pointer alone is never believed: the
 * repository must name the directory too. Not for a confined process.
 */
#pragma once

#include "base/pool.h"

struct outer_repository {
    const char *common;      /* has the objects and the refs. NULL if there is no such repository */
    const char *own;         /* has this worktree's HEAD and index. It is `common`, or below that */
    const char *unconfirmed; /* where the pointer leads, if nothing there confirms it */
};

/* `worktree` is absolute, and free of links. */
struct outer_repository guard_find_outer(struct pool *pool, const char *worktree);
/* The directories of the repository's linked worktrees, as it has them. */
struct texts guard_list_worktrees(struct pool *pool, const char *common);
