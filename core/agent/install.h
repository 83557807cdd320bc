/*
 * Installs runners. That happens in a sandbox with no shares and none of the user's variables,
 * and its root becomes an image, which all projects on the same --image then have in common.
 */
#pragma once

#include "core/agent/runner.h"
#include "core/launch.h"

struct installation {
    const char *image;
    const char *registry; /* the URL that npm used, fit to be allowed; or "" */
    int lock;             /* no one else installs the runner meanwhile */
};
#define INSTALLATION_NONE ((struct installation){.lock = -1})

/*
 * Finds the image, or makes it; with `renew`, makes it in any case. `options` are those in force,
 * of which the image, the machine and the network count.
 */
int install_image(struct caller *caller, struct installation *installation,
                  const struct runner *runner, const struct options *options, bool renew,
                  struct error *err);
void installation_end(struct installation *installation);
#define AUTO_INSTALLATION __attribute__((cleanup(installation_end)))

/* For a kept sandbox, whose disk is only good on top of the very image that it was made on.
 * `options` and `image` are for a throwaway that downloads for it, if that takes a password. */
int install_in_place(struct caller *caller, const char *sandbox, const struct runner *runner,
                     const struct options *options, const char *image, struct error *err);

/* Notes that the sandbox has the runner, as it is now described. */
int install_record(struct pool *pool, const char *sandbox, const struct runner *runner,
                   const char *registry, struct error *err);
/* The registry that was noted, or NULL if the sandbox lacks the runner. */
const char *install_recorded_registry(struct pool *pool, const char *sandbox,
                                      const struct runner *runner);

/* Adds what an installation has to reach to `options`. */
void install_allow_sources(struct pool *pool, struct options *options, const struct runner *runner,
                           const char *registry);

/* A throwaway sandbox with no shares, on `image` or the user's, with `own` below their options. */
int install_launch_bare(struct caller *caller, struct lease *lease, const struct options *options,
                        const struct options *own, const char *image, struct error *err);
