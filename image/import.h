/* Makes an image from a root tarball, an OCI layout or archive, or what `docker save` writes. */
#pragma once

#include "image/shelf.h"

/*
 * `path` is "-" for standard input. `record` gains the image's "digest" and "config"; for a root
 * tarball, it may bring the config instead. For `wanted`, see bundle_store.
 */
int import_path(struct shelf *shelf, const char *path, const struct reference *wanted,
                json_t *record, struct error *err);
