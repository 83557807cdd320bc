/*
 * Other spellings of our commands and options, which are mostly Docker's. One that means the same
 * here is taken. One that does not has advice instead, which names our way.
 */
#pragma once

#include "base/error.h"
#include "base/pool.h"

struct spelling {
    const char *theirs; /* a command's words, or an option with its dashes */
    const char *ours;   /* a command's name, or an option's long name. NULL with advice */
    const char *advice;
    const char
        *of; /* optional, with advice: the commands for which it holds, with commas between */
    /* Optional: the option's value as ours takes it. */
    const char *(*translate)(struct pool *pool, const char *value, struct error *err);
};

/* Each ends with a row that is empty. An option's spelling may have a row for each meaning. */
extern const struct spelling command_spellings[], option_spellings[];

// NOLINTBEGIN(bugprone-macro-parentheses): the first argument is the name of a variable
#define FOR_SPELLINGS(row, table) for (const struct spelling *row = table; row->theirs; row++)
// NOLINTEND(bugprone-macro-parentheses)

/* The other spellings of `ours`, each after ", ". */
const char *spellings_of(struct pool *pool, const struct spelling *table, const char *ours);
