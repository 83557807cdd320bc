/*
 * git compares the two sides of the stage, where files have numbers for names: so no attribute
 * that the guest wrote can hide a change or run a filter. The real names are put back here.
 */
#pragma once

#include "proto/shape.h"

struct changed_file {
    const char *path;
    const char *status; /* added, modified or deleted */
    uint64_t insertions, deletions;
    bool is_binary, is_git, conflicts;
    bool is_merged;  /* the host has changed it too, and it is shown with both changes */
    bool is_ignored; /* by git, so it is only counted */
    bool is_held;    /* back, in a live share */
    const char *renamed_from, *renamed_to;
    struct texts commits;    /* that a branch has gained */
    struct texts differs_in; /* the paths at which those, or the index, are not as the files are */
};
struct diff LIST_OF(const struct changed_file);
extern const struct shape changed_file_shape;

struct patch_output {
    FILE *file;
    bool escapes; /* as for a terminal */
};

/* A line for each, which `git apply` passes over. */
void comparison_print_commits(const struct changed_file *file, const struct patch_output *output);
/* The two sides of file N are a/N and b/N in `stage`. It counts their lines. `output` may be NULL.
 */
int comparison_run(struct pool *pool, const char *stage, struct changed_file *files, size_t count,
                   const struct patch_output *output, struct error *err);
