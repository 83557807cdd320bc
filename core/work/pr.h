/* Pushes a ticket's branches, and opens or updates their pull requests. */
#pragma once

#include "core/caller.h"
#include "core/work/ticket.h"
#include "spec/options.h"

struct pull {
    const char *name;    /* of its repository */
    const char *outcome; /* opened, updated or unchanged; or pushed, if there is no gh */
    const char *url;

    struct repository *repository;
    const char *trouble; /* why gh cannot serve it, or NULL */
    const char *body;    /* as the forge has it */
};
struct pulls LIST_OF(struct pull);
extern const struct shape pull_shape;

/* Of `flags` it takes the title, draft and force. */
int pulls_publish(struct caller *caller, const char *sandbox, const struct options *flags,
                  struct pulls *pulls, struct error *err);
