/* What the host's git can tell about a list of changes, for `diff`. If it fails, that is nothing.
 */
#pragma once

#include "base/git.h"

/* The lines that it prints. */
struct texts repository_ask(struct pool *pool, struct git git, const char *const *words);

/*
 * Those of `paths` that git ignores and does not track, but for any that the user has asked to see:
 * by one of `asked_for` that is itself ignored. All are relative to `root`.
 */
struct map repository_find_ignored(struct pool *pool, const char *root, struct texts paths,
                                   struct texts asked_for);

/* The name of the branch whose file `path` is, or NULL. */
const char *repository_branch_of(const char *path);
/* A line for each commit that `tip` has and the revisions of `except` lack. */
struct texts repository_list_commits(struct pool *pool, struct git git, const char *tip,
                                     struct texts except);
/* The object that a ref file's text names, or NULL. */
const char *repository_parse_id(struct pool *pool, const char *text);
