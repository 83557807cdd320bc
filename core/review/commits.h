/* What `diff` tells of a repository: new commits, and what they and the index hold beside the
 * files. */
#pragma once

#include "core/comparison.h"
#include "core/review/changes.h"

/* Sets `commits` and `differs_in` in the files, which are by the changes' numbers. */
void commits_describe(struct changes *changes, struct changed_file *files);
/* Prints the patch of each chosen branch that the user has named. */
int commits_print_named(struct changes *changes, const struct patch_output *output,
                        struct error *err);
