/* What is stored of a sandbox, in its sandbox.json: see docs/state.md. */
#pragma once

#include "spec/layers.h"

#define RECORD_FORMAT 2
#define RECORD_NAME_MAX 63 /* it is the guest's host name too */
#define RECORD_NAME_RULE                                                                           \
    "up to 63 letters, digits, dots, dashes and underscores, and begin with a letter or digit"

struct record {
    uint64_t format; /* in which it was read */
    const char *name;
    bool kept;
    bool is_spare; /* until it is claimed */
    uint64_t created, created_ns;
    const char *image_digest; /* NULL until it has been made */
    const char *project;      /* the directory from which config files are looked for, or NULL */
    struct texts config_directories; /* whose files have applied, and go on doing so */
    struct layers layers;
    const struct command *command; /* the main one, which each start runs; or NULL */
    struct texts set_up;           /* the lines of on-create that have succeeded */
    bool network_off;
    struct texts placeholders; /* NAME=PLACEHOLDER, for the secrets */
};

/* It reads every earlier format too. */
extern const struct shape record_shape;

int record_check_name(const char *name, struct error *err);
struct record *record_new(struct pool *pool, const char *name, bool kept);
/* What is in force. */
const struct spec *record_spec(struct pool *pool, const struct record *record);

/*
 * The record after a change, if the sandbox can take that. One that `has_guest`, running or
 * suspended, takes only changes of live options, and flags that refit it.
 */
struct record *record_change(struct pool *pool, const struct record *record,
                             const struct change *change, bool has_guest, struct error *err);
/* The same for layers that the caller has worked out. */
struct record *record_with_layers(struct pool *pool, const struct record *record,
                                  struct layers layers, bool has_guest, struct error *err);
/* An option that differs, and whose change a running guest must hear of; or NULL. */
const struct option_row *record_find_refit(struct pool *pool, const struct record *before,
                                           const struct record *after);
