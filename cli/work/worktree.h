/* One repository of a ticket, and its worktree. */
#pragma once

#include "cli/work/ticket.h"

/* Adds the repository at `given` to the ticket, unless it has it. `base` may be NULL, for HEAD. */
int worktree_add(struct ticket *ticket, const char *given, const char *base, struct error *err);
/* Its branch stays, unless the ticket made it and it has not moved. */
int worktree_remove(const struct ticket *ticket, const json_t *repository, struct error *err);

/* Adds to `options` the shares that git in the guest needs. */
void worktree_add_shares(json_t *options, const json_t *repository);

/* The remote's name and push URLs as they are now, into `repository`. */
int worktree_read_remote(json_t *repository, struct error *err);

/*
 * Its "name", "path", "branch" and "pull-request". Then the counts of "uncommitted" paths, the
 * ticket's "commits" and "unpushed" ones, or else an "error".
 */
json_t *worktree_state(const struct ticket *ticket, const json_t *repository);
/* `git log` of the commits that are the ticket's own, oldest first, in that format. */
char *worktree_log(const struct ticket *ticket, const json_t *repository, const char *format,
                   struct error *err);
