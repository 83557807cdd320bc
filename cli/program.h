/* Running one of the user's own programs, such as git or gh, for what it prints. */
#pragma once

#include "base/error.h"

#define PROGRAM_OUTPUT_MAX (64 * MIB) /* a guest can make git's as long as it likes */

/*
 * Returns its standard output, for the caller to free. If it fails, the error is what it said.
 * The code is ENOENT if there is no such program. `input` may be NULL.
 */
char *program_output(const char *const *argv, const char *input, struct error *err);
