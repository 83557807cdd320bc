/*
 * The one table of options. It drives the command line, config files, the library, the help and
 * what is stored, and fills a struct options by field. One such struct is what one source says.
 */
#pragma once

#include <assert.h>

#include "spec/spec.h"

#define OPTION_FIELDS_SIZE 768

/* Zeroed, it says nothing. */
struct options {
    struct spec spec;
    struct texts env_from_files; /* those of spec.env again, which a guest may have written */

    /* Which sandbox. */
    const char *name, *agent;
    bool persist, rm, no_config;
    uint64_t spare;

    /* One command. */
    uint64_t timeout;
    bool interactive, tty, no_tty, detach;

    /* Of single commands of ours. */
    struct texts removals;
    const char *base, *title, *output, *to, *since, *tail;
    struct texts build_arguments;
    const char *dockerfile, *tag, *target;
    bool no_cache;
    uint64_t runs, parallel, max_output, max_wait;
    bool resume, update, draft, quiet, json, force, stat, patch, follow, stopped, all,
        with_workspace, help, version;

    bool given[OPTION_FIELDS_SIZE]; /* by the offset of a field that is no list */
};
static_assert(offsetof(struct options, given) <= OPTION_FIELDS_SIZE, "each field has its place");

#define OPTION_GIVEN(set, field) ((set)->given[offsetof(struct options, field)])
#define OPTION_SET(set, field, value) ((set)->field = (value), OPTION_GIVEN(set, field) = true)
#define OPTION_ROW(field) options_row_at(offsetof(struct options, field))

enum option_trait {
    OPTION_SANDBOX = 1 << 0,  /* describes a sandbox: run and create take it, and it is stored */
    OPTION_COMMAND = 1 << 1,  /* describes one command: run and exec take it */
    OPTION_LIVE = 1 << 2,     /* it can change while the sandbox runs */
    OPTION_FIXED = 1 << 3,    /* a kept sandbox's disk depends on it */
    OPTION_HARMLESS = 1 << 4, /* a project's file may set it with no approval */
    OPTION_IN_FILES = 1 << 5, /* a config file may set it, though it is not stored */
    OPTION_LIFTS = 1 << 6,    /* a switch that lifts a protection */
    OPTION_REFITS = 1 << 7,   /* a flag can change it while the guest runs, and can be told */
};

struct option_input {
    const struct option_row *row;
    const char *text;
    const char *base; /* the directory to which a path is relative, or NULL for "." */
    struct pool *pool;
    struct options *options;
};

struct option_type {
    /* Sets the field, or appends to it. */
    int (*parse)(const struct option_input *input, void *field, struct error *err);
    const struct shape *shape;
    size_t size; /* of the field; 0 for a list, which has the rest: */
    /* The one spelling of an item. */
    const char *(*spell)(struct pool *pool, const void *item);
    /* Optional. An item replaces those of weaker sources that have its key. */
    const char *(*key)(struct pool *pool, const void *item);
    /* Optional. Whether the input names the item, otherwise than by its spelling or its key. */
    bool (*is_meant)(const struct option_input *input, const void *item);
    bool first_wins;
};

struct option_row {
    const char *name;
    char letter;
    const char *argument; /* as the help shows it; NULL for a switch */
    unsigned traits;
    const struct option_type *type;
    size_t offset; /* of its field, which the rows that follow it may share */
    const char *help;
    const char *fallback; /* the default, as it would be typed */
    const char *key;      /* in JSON, if not its name */
    uint64_t min, max;    /* of a number or a size */
};

/* Ends with a row that has no name. */
extern const struct option_row option_rows[];

const struct option_row *options_find(const char *name);
const struct option_row *options_row_at(size_t offset);

/* Parses `text`, which a switch may lack, into `options`. A `base` of NULL is "." */
int options_set(struct pool *pool, struct options *options, const struct option_row *row,
                const char *text, const char *base, struct error *err);
struct options *options_defaults(struct pool *pool);

/* The stored options, as an object by long name. */
extern const struct shape options_shape;

/* Each of these takes NULL for options that say nothing. Those that return some return new ones. */

/* Values of `over` replace those of `under`. Lists are joined so that its items prevail. */
struct options *options_layer(struct pool *pool, const struct options *under,
                              const struct options *over);
/* Without the items that `taken` has, and the values that it gives, whatever they are. */
struct options *options_without(struct pool *pool, const struct options *options,
                                const struct options *taken);
/* The same, but a value stays unless it is the very one that `taken` gives. */
struct options *options_subtract(struct pool *pool, const struct options *options,
                                 const struct options *taken);
struct options *options_with_trait(struct pool *pool, const struct options *options,
                                   unsigned trait);
/* The first option that has `trait`, lacks `except`, and is not the same in both; or NULL. */
const struct option_row *options_difference(const struct options *one, const struct options *other,
                                            unsigned trait, unsigned except);
const struct option_row *options_first_given(const struct options *options);

/* Takes one option's value or list out of `from`, and puts it in `to`. */
void options_move(const struct option_row *row, struct options *from, struct options *to);
/* Adds to `picked` what `text`, OPTION or OPTION=ITEM, names of `from`. It must name something. */
int options_pick(struct pool *pool, struct options *picked, const struct options *from,
                 const char *text, struct error *err);
