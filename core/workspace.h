/* What `apply` and `undo` have in common, as they write into a directory that the user is working
 * in. */
#pragma once

#include "proto/shape.h"

struct refusal {
    const char *path, *reason;
};
extern const struct shape refusal_shape;

/*
 * Whether a program has it locked, and would go on writing to it after it has been replaced. The
 * lock on an SQLite database stands for the files beside it too.
 */
bool workspace_file_is_in_use(int directory, const char *name);
/* Whether an operand names a directory, and not a sandbox. */
bool workspace_is_path(const char *operand);
/* The absolute path that a user means: from the current directory if that is in `root`, as git
 * does. */
const char *workspace_locate(struct pool *pool, const char *root, const char *given);
