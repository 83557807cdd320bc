/* From a run's flags and the config files to a launch. */
#pragma once

#include "core/config.h"
#include "core/launch.h"

struct configs LIST_OF(const struct config);

struct plan {
    struct launch launch;
    const struct options *flags;     /* with the workspace that the run gets by default */
    const struct options *effective; /* those over the config files */
    const char *subdirectory;        /* of the workspace, in which the command starts; or NULL */
    const struct record *record;     /* of its sandbox, from before the launch; or NULL */
    bool misses_repository;          /* it is made in one, and shares nothing */

    const struct config *own; /* NULL with --no-config */
    struct configs configs;
    const char *workspace;
};

/* A run that `is_interactive` gets the repository around the current directory, if it names none.
 */
int plan_make(struct caller *caller, struct plan *plan, const struct options *given,
              bool is_interactive, struct error *err);

/* For a sandbox of that name, in the place of the one that the plan has chosen. */
int plan_name(struct caller *caller, struct plan *plan, const char *name, struct error *err);

/* As launch_sandbox, but a throwaway comes from a spare, if the options ask for that. */
int plan_launch(struct caller *caller, const struct plan *plan, struct lease *lease,
                struct error *err);
/* As launch_release, and it then leaves the next spare. */
int plan_release(struct caller *caller, const struct plan *plan, struct lease *lease,
                 struct error *err);

/* What the user has said, in this run and in earlier ones: all but the runner's options. */
const struct options *plan_users_options(struct pool *pool, const struct plan *plan);
/* `argv`, for the plan's sandbox once that runs. */
struct command plan_command(struct pool *pool, const struct plan *plan, struct texts argv);
