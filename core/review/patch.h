/* Showing the chosen changes, as `apply` would write them. */
#pragma once

#include "core/comparison.h"
#include "core/review/changes.h"

/* Sets `is_ignored` in the chosen changes that are only counted. */
void patch_mark_ignored(struct changes *changes);
/* `output` may be NULL. */
int patch_make(struct changes *changes, const struct patch_output *output, struct diff *diff,
               struct error *err);
