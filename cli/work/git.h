/*
 * The host's git, on repositories that a guest has written to. It is always told which repository,
 * so no .git file is believed, and it runs no hook: even the user's own may run the tree's files.
 * For settings and the index it relies on the git guard.
 */
#pragma once

#include "base/error.h"
#include "proto/json.h"

#define WORDS(...) ((const char *[]){__VA_ARGS__, NULL})

/* These return what git printed, less the last newline, for the caller to free. */

/* In a directory that the user has named, where git finds the repository itself. */
char *git_in_directory(const char *directory, const char *const *words, struct error *err);
/* `repository` is one of a ticket's. */
char *git_in_repository(const json_t *repository, const char *const *words, struct error *err);
char *git_in_worktree(const json_t *repository, const char *const *words, struct error *err);

/* Frees what one of those returned, and gives 0, or -1 for NULL. */
int git_done(char *output);
