/* The changes that release 0.1 kept in an overlay, on the sandbox's own disk. */
#pragma once

#include "core/caller.h"
#include "core/review/changes.h"

/* Brings them into the store, if that has not been done. It boots the sandbox once. */
int format_1_migrate(struct caller *caller, const struct review_place *place, struct error *err);
