/* Running one of the user's own programs, such as git or gh, for what it prints. */
#pragma once

#include "base/error.h"
#include "base/pool.h"

struct program {
    const char *const *argv;
    const char *const *env;        /* NULL: this process's own */
    const char *input, *directory; /* or NULL */
    int worst_status;              /* that is no failure */
    const int *descriptor;         /* that it gets as 3, or NULL */
};

/*
 * Returns a file in memory that holds its standard output, from the start. If it fails, the error
 * is what it said. The code is ENOENT if there is no such program.
 */
int program_run(const struct program *program, struct error *err);
/* Takes over such a file, or -1, and returns its text without the last newline. */
char *program_text(struct pool *pool, int output, struct error *err);
