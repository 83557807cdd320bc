/* The default allow-list, in groups that can be dropped. */
#pragma once

#include "netstack/rules.h"
#include "spec/spec.h"

#define PRESETS 6
#define PRESETS_ALL "all"

/* The mirrors that each adds, read when it is first needed. */
struct presets {
    struct texts (*image_sources)(
        struct pool *pool); /* optional: the URLs that `base` installs from */
    struct pool pool;
    struct texts mirrors[PRESETS];
    bool is_read[PRESETS];
};

/* Whether `name` is one of them, or PRESETS_ALL. */
bool presets_have(const char *name);
/* Appends the rules of each that the spec does not drop. Their origin is the preset's name. */
int presets_append(struct presets *presets, struct rules *rules, const struct spec *spec,
                   struct error *err);
