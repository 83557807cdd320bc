/* Writing the chosen changes into the workspace, past the guard that a live share has. */
#pragma once

#include "cli/review/changes.h"

/* Returns {"applied": [path], "refused": [{"path", "reason"}]}. `force` overwrites host changes. */
json_t *apply_changes(struct changes *changes, bool force, struct error *err);
