/* The guard that a sandbox's options call for. Not for a confined process. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "guard/guard.h"

/* Reads "no-git-guard". `guard` starts zeroed. */
void guard_init(struct guard *guard, const json_t *spec);
/*
 * Adds the rules for one shared directory: "hide", the product's own directories, and what the
 * user's git runs from there. Relative patterns with a slash are for the workspace alone.
 */
int guard_add_root(struct guard *guard, const json_t *spec, const struct guard_root *root,
                   bool is_workspace, struct error *err);
