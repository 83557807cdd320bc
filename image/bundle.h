/*
 * An image in local files: an OCI layout, as a directory or a tar, or `docker save`'s tar. The
 * content is untrusted. A tar's members are read in place, and none is written to the host.
 */
#pragma once

#include "image/oci.h"

/*
 * Stores the image in `fd`. Of several, it takes the one whose name or tag is that of `wanted`,
 * which may be NULL. `record` also gains "name" if the bundle has one for the image.
 * Returns 1, having stored nothing, if `fd` is a file of some other kind.
 */
int bundle_store(struct shelf *shelf, int fd, const struct reference *wanted, json_t *record,
                 struct error *err);
