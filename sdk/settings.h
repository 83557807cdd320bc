/*
 * What a launch does to a sandbox's stored options. From weakest to strongest: defaults, config
 * files, flags of earlier runs, flags of this one. The record's "implied" is the part of its
 * "options" that came from the first two, so that a line removed from a file loses its effect.
 */
#pragma once

#include "sdk/launch.h"

/* The record that results. `stored` is NULL for a new sandbox. */
json_t *settings_apply(const json_t *stored, const struct launch *launch, const char *name,
                       struct error *err);

/* The rules and forwards that `wanted` adds to a running sandbox. Any other change is an error. */
json_t *settings_additions(const json_t *stored, const json_t *wanted, struct error *err);
