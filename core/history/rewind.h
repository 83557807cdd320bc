/* Takes a tree back through the changes of some steps, and tells how it then differs from the
 * share. */
#pragma once

#include "core/history/tree.h"

/* A path that the share has as `have`, and should have as `want`. Either may be NULL, or both the
 * same. */
struct difference {
    const char *path;
    struct tree_file *want, *have;
};

struct rewound {
    bool overrules; /* from the caller: the user has asked for a repository by its path */
    struct LIST_OF(const struct difference)
        differences; /* a directory comes before what is in it */
    struct texts
        left; /* paths that someone else has changed since, and that stay as they made them */
    struct texts repositories_left;
    struct texts damages; /* of journals whose changes have been taken for someone else's */
};

int rewind_tree(struct tree *tree, struct steps steps, struct rewound *rewound, struct error *err);
