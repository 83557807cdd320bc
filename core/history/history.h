/* What guests have changed in a live share: listing it, showing it and taking it back. None needs a
 * guest. */
#pragma once

#include "core/caller.h"
#include "core/comparison.h"
#include "core/history/restore.h"
#include "spec/spec.h"

/* Which changes are meant. With no step and no time, they are those of the last run that has any.
 */
struct selection {
    const char *root;
    const char *step;      /* that one, and all since */
    const char *sandbox;   /* or else only its runs count */
    uint64_t since_ns;     /* with `sandbox`: all that it has changed since then, and the undos */
    struct texts runs;     /* or in place of `sandbox`: what the runs of these names have */
    struct texts paths;    /* as the user gave them. None means all */
    struct caller *caller; /* optional: a diff warns it of a damaged journal */
};

/*
 * Sets the share and the sandbox. `where` is a sandbox's name, for its workspace; or a share's
 * path, with a slash or as "."; or NULL, for the nearest directory from here up that has a history.
 */
int history_locate(struct pool *pool, struct selection *selection, const char *where,
                   struct error *err);
/* A sandbox's writable shares, each before any that holds it. A single file's is its directory. */
struct texts history_roots(struct pool *pool, const struct spec *spec);

/* Oldest first: those that have changed a file, or are damaged. */
int history_list(struct pool *pool, const char *root, struct steps *steps, struct error *err);
/*
 * What an undo would change, for the two that follow. It opens `tree`, but only once the steps are
 * chosen: that can already add to `journal`.
 */
int history_rewind(struct pool *pool, const struct selection *selection, struct journal *journal,
                   struct tree *tree, struct rewound *result, const struct step **first,
                   struct error *err);
/* `output` may be NULL. */
int history_diff(struct pool *pool, const struct selection *selection,
                 const struct patch_output *output, struct diff *diff, struct error *err);
/*
 * That some paths are left is no failure. A sandbox's whole runs are taken back in all of its
 * shares, and those of a linked worktree in its repository too. Paths in the others are absolute.
 */
int history_undo(struct pool *pool, const struct selection *selection, struct undone *undone,
                 struct error *err);

/* Fails with ERROR_REFUSED unless all of the share's history since then is there. */
int history_check_whole(struct pool *pool, const char *root, uint64_t since_ns, struct error *err);
/* How many paths the selection has changed, as far as the journals alone tell. */
uint64_t history_count(struct pool *pool, const struct selection *selection);
/* The bytes that are kept for a share. */
uint64_t history_size(struct pool *pool, const char *root);
