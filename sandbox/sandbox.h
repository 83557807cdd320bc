/* The one sandbox that a supervisor runs, from its boot to its end. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "image/store.h"

enum sandbox_state {
    SANDBOX_STARTING,
    SANDBOX_RUNNING,
    SANDBOX_PAUSED,
    SANDBOX_STOPPING,
};

struct sandbox {
    const char *name;
    bool kept;
    int dir;        /* its own state directory */
    json_t *record; /* sandbox.json */
    json_t *spec;   /* the record's "options", keyed by long option names: proto/options.h */
    enum sandbox_state state;
    struct image image;
    struct shares *shares;
    struct network *network;
    struct machine *machine;
};

/* Stores the record again, after a change that a kept sandbox should remember. */
int sandbox_save(struct sandbox *sandbox, struct error *err);
/* Ends the sandbox at once. Its clients and its log get the reason. */
void sandbox_fail(struct sandbox *sandbox, const struct error *reason);
