/* Halting a sandbox, for a while or for good. Each returns once that is so. */
#pragma once

#include "core/caller.h"
#include "spec/options.h"

int lifecycle_pause(struct caller *caller, const char *name, struct error *err);
int lifecycle_suspend(struct caller *caller, const char *name, struct error *err);
/* After either of those. */
int lifecycle_resume(struct caller *caller, const char *name, struct error *err);

/* For these two, a sandbox that does not exist is no error. */
int lifecycle_stop(struct caller *caller, const char *name, struct error *err);
/*
 * Removes its disk, and a ticket's worktrees. Without `force` it fails with ERROR_REFUSED where
 * that would lose work: changes under review, or a ticket's that are not pushed.
 */
int lifecycle_destroy(struct caller *caller, const char *name, bool force, struct error *err);

/* Of a kept sandbox. One that is stopped is just started. */
int lifecycle_restart(struct caller *caller, const char *name, struct error *err);
/* Its processes get no warning, but what they have written is kept, unless the guest hangs. */
int lifecycle_sync_and_kill(struct caller *caller, const char *name, struct error *err);

/* Ends it with no sync, and returns its lock. */
int lifecycle_kill(const char *name, struct error *err);
/* Kills it and removes its directory, whatever it holds. */
int lifecycle_erase(const char *name, struct error *err);

/*
 * Removes what crashes have left behind. With `options->stopped`, it destroys the stopped sandboxes
 * that have its labels too, but for those that may hold work.
 */
int lifecycle_prune(struct caller *caller, const struct options *options, struct texts *removed,
                    struct error *err);
