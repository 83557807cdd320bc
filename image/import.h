/* Makes an image from a root tarball, an OCI layout or archive, or what `docker save` writes. */
#pragma once

#include "image/shelf.h"

/*
 * `path` is "-" for standard input. `record` gains the image's "digest" and "config". A root
 * tarball, which need not have a config of its own, keeps the one that `record` brings.
 */
int import_path(struct shelf *shelf, const char *path, json_t *record, struct error *err);
