/*
 * A sandbox's settings, kept apart by where they came from, and what a later run does to them.
 * Nothing here does I/O.
 */
#pragma once

#include "spec/options.h"

/* From the weakest to the strongest. */
enum layer {
    LAYER_DEFAULTS,   /* as they were when it was made, with its image and the size of its disk */
    LAYER_RUNNER,     /* what `agent` asks for */
    LAYER_CONFIG,     /* the files, as they were last read */
    LAYER_FLAGS,      /* of all runs, and of `update` */
    LAYER_UNTIL_STOP, /* a later run's flags that weaken it */
    LAYER_LIVE,       /* rules from `net allow` and `net deny` */
    LAYERS,
};

/* A layer that says nothing may be NULL. None is ever changed: a change makes new ones. */
struct layers {
    const struct options *of[LAYERS];
    const struct options *removed; /* taken out of what the runner and the files say */
};

/* Any part may be NULL. */
struct change {
    const struct options *runner, *config; /* each replaces its layer */
    const struct options *flags;
    const struct options *removed;
    bool lasts; /* even where it weakens the sandbox */
};

extern const struct shape change_shape;

/* What is in force. */
struct options *layers_resolve(struct pool *pool, const struct layers *layers);
/* The part of that with which a spare is made. The rest is live, and comes with the claim. */
struct options *layers_for_spare(struct pool *pool, const struct layers *layers);
struct layers layers_change(struct pool *pool, struct layers layers, const struct change *change);
/* Puts `rules` before all others, or in the place of the live ones. */
struct layers layers_add_live(struct pool *pool, struct layers layers, struct rule_list rules,
                              bool replaces);
