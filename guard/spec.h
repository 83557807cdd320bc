/* The guard that a sandbox's options call for. Not for a confined process. */
#pragma once

#include "guard/guard.h"
#include "spec/spec.h"

/*
 * Adds the rules for one shared directory: the spec's patterns, the product's own directories, and
 * what the user's git runs from there. Relative patterns with a slash are for the workspace alone.
 */
int guard_add_root(struct guard *guard, const struct spec *spec, const struct guard_root *root,
                   bool is_workspace, struct error *err);
