/*
 * The submodules of a ticket's worktree. Each is a repository of its own in its place there, so git
 * finds it at the host's path and at the guest's alike.
 *
 * They are filled from the user's clone, and never from a URL. A guest can write .gitmodules, and
 * would have the host fetch whatever the user's logins can reach.
 */
#pragma once

#include "core/caller.h"
#include "core/work/ticket.h"

/* Of a new worktree. One that the clone lacks stays empty, with a notice. */
void submodules_check_out(struct caller *caller, const struct repository *repository);

/* Sets `path` to one that has commits which exist nowhere else, or to NULL. */
int submodules_find_unpushed(struct pool *pool, const struct repository *repository,
                             const char **path, struct error *err);
