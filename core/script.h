/* A shell script of ours in a running sandbox, apart from the user's terminal. */
#pragma once

#include "base/error.h"
#include "core/caller.h"

#define SCRIPT_OUTPUT_MAX (64 * KIB) /* a login's file is a few KiB */

/* What the caller sees of the output as it comes, unless it is quiet. */
enum script_display {
    SCRIPT_SHOWS_NOTHING,
    SCRIPT_SHOWS_PROGRESS,
    SCRIPT_SHOWS_ALL,
};

struct script {
    const char *text; /* it may use the functions of script.sh */
    struct texts arguments;
    const char *input; /* or NULL. The script must read it before it prints much */
    enum script_display display;

    /* Optional: writes its standard input or reads its output, and only errors are then collected.
     */
    int (*transfer)(void *context, const int streams[3], struct error *err);
    void *context;
};

/*
 * Runs it as root, and returns what it printed. Of more than
 * SCRIPT_OUTPUT_MAX, that is the end. If it fails, that is shown in any case.
 */
char *script_run(struct caller *caller, const char *sandbox, const struct script *script,
                 struct error *err);
/* The command line that runs `text`. */
struct texts script_argv(struct pool *pool, const char *text, struct texts arguments);
/* Adds `advice` to the error of a script, or else the rule for what the firewall has denied. */
int script_explain(struct pool *pool, const char *sandbox, const char *advice, struct error *err);
