/* `apply --patch`: the user chooses among the hunks. */
#pragma once

#include "core/caller.h"
#include "core/review/changes.h"

/* Asks about each chosen change, which is staged, and leaves in the stage what the user wants. */
int hunks_choose(struct caller *caller, struct changes *changes, bool force, struct error *err);
