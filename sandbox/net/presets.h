/* The default allow-list, in groups that can be dropped. */
#pragma once

#include <jansson.h>

#include "netstack/rules.h"

#define PRESETS_ALL "all"

/* Fails, with the list of presets, unless `name` is one of them or PRESETS_ALL. */
int presets_check_name(const char *name, struct error *err);

/*
 * Appends the rules of each preset that the spec does not drop. Their origin
 * is the preset's name. `image_sources` is an array of the URLs that the image installs from.
 */
int presets_append(struct rules *rules, const json_t *spec, const json_t *image_sources,
                   struct error *err);
