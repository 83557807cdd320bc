/*
 * The one way to run the host's git, whose repositories a guest may have written to. It runs no
 * hook, since even the user's own may run the tree's files, and no variable leads it to another
 * repository. For settings and the index it relies on the git guard.
 */
#pragma once

#include "base/error.h"
#include "base/pool.h"

enum git_reach {
    GIT_ALONE,  /* no settings and no repository at all */
    GIT_LOCAL,  /* the user's settings, and only the variables that lead to them: so no secret */
    GIT_REMOTE, /* the user's whole environment, with which it logs in */
};

struct git {
    enum git_reach reach;
    const char *directory;
    /* Optional. With these no .git file is believed. */
    const char *git_dir, *work_tree;
    int worst_status; /* that is no failure */
    /* Optional: its standard input, one more directory of objects, and another index. */
    const char *input, *more_objects, *index;
};

/* As program_run. `words` end with NULL. */
int git_run(struct pool *pool, struct git git, const char *const *words, struct error *err);
/* As program_text. */
char *git_text(struct pool *pool, struct git git, const char *const *words, struct error *err);
