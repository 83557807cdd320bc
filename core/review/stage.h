/*
 * A private directory, where each version of a change is copied under the change's number. A
 * running guest cannot alter what is shown or judged there, and git meets none of its paths.
 */
#pragma once

#include "core/review/changes.h"

struct staged_name {
    char text[32];
};
struct staged_name stage_name(const struct path_change *change, enum side side);

/* It waits for whoever else has it. */
int stage_open(struct changes *changes, struct error *err);
/* One that is no file or link is left out. */
int stage_side(struct changes *changes, const struct path_change *change, enum side side,
               struct error *err);
/*
 * Stages SIDE_WANTED: the guest's version, merged with the host's change if git can do that. It can
 * turn out that the host has it all, or that the guest is writing to it: `weight` and `objection`
 * then say so.
 */
int stage_wanted(struct changes *changes, struct path_change *change, struct error *err);
