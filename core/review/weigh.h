/* Judging a change by the content of its three versions. */
#pragma once

#include "core/review/changes.h"

/* Fills in all that follows from its path, the guest's version and the base. */
void weigh_change(struct changes *changes, struct path_change *change);

const struct stamp *side_stamp(const struct path_change *change, enum side side);
/* A file that begins with that version's content, or a link's target; or -1. */
int side_open(const struct changes *changes, const struct path_change *change, enum side side);
/* As guard_read. It is empty if it cannot be read, and lives in the pool. */
struct guard_content side_read(const struct changes *changes, const struct path_change *change,
                               enum side side);
/* Whether two have the same type and content. To have nothing is to have a directory. */
bool sides_agree(const struct changes *changes, const struct path_change *change, enum side one,
                 enum side other);
bool files_agree(int one, int other, uint64_t size);
