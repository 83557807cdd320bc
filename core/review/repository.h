/*
 * What `apply` may do to a repository that the host has. Objects are added. A ref is made or
 * fast-forwarded, or else the guest's value lands under refs/agentvm/. A reflog is appended to.
 * HEAD and the index follow the guest's unless the user is at work there. `--force` changes none
 * of this. A repository that only the guest has is written as plain files.
 */
#pragma once

#include "core/review/changes.h"

/* Sets `git_dir` and `part`. Returns false for a change that is never applied. */
bool repository_admits(struct changes *changes, struct path_change *change, mode_t host_mode);
bool repository_is_lock(const char *path);

struct packed_ref {
    const char *path, *content; /* as a loose one */
};
struct packed_refs LIST_OF(const struct packed_ref);
/* Appends what the guest's packed-refs has changed, and the host's lacks. */
void repository_unpack(const struct changes *changes, const struct path_change *packed,
                       struct packed_refs *refs);

/*
 * Once the objects are in place: sets `is_left` and `lands_at` in the chosen changes of `git_dir`,
 * and appends what the user should know. If it fails, no more of them may be applied.
 */
int repository_plan(struct changes *changes, const char *git_dir, struct texts *notes,
                    struct error *err);
