/*
 * Builds a Dockerfile with buildah, in a sandbox behind the firewall that sees the context and
 * cannot change it. Each context has a kept builder of its own, whose disk is its cache: a step can
 * break out of buildah's container, and must not then spoil another project's images.
 */
#pragma once

#include "core/images.h"
#include "spec/options.h"

/*
 * Builds only if an input has changed since the last time. `name` may be NULL. Of `options` it
 * takes the machine, the network, the hidden paths, and those of `image build`.
 */
const struct new_image *dockerfile_build(struct caller *caller, const char *path,
                                         const char *context, const char *name,
                                         const struct options *options, struct error *err);

/* The options' image as the store knows it. A Dockerfile is built, with its directory as context.
 */
const char *dockerfile_resolve_image(struct caller *caller, const struct options *options,
                                     struct error *err);
