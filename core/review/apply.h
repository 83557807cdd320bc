/* Writing the chosen changes into the workspace, past the guard that a live share has. */
#pragma once

#include "core/review/changes.h"
#include "core/workspace.h"

struct applied {
    struct texts paths;
    struct texts merged; /* those of them that have the host's change too */
    struct LIST_OF(const struct refusal) refused;
    struct texts notes;       /* on refs that stay as the host has them */
    const char *error, *kind; /* if any was refused */
};
extern const struct shape applied_shape;

/* They are staged. It sets `is_applied`. `force` overwrites what has changed on the host. */
int apply_changes(struct changes *changes, bool force, struct applied *applied, struct error *err);
