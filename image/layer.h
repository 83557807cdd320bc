/* Applies one untrusted tar to a filesystem that is being made. Nothing touches the host's tree. */
#pragma once

#include "image/ext4.h"
#include "image/stream.h"

/*
 * Reads `stream`, which holds `size` stored bytes, as far as the end of the archive. `config` is
 * NULL for an OCI layer, whose whiteouts apply. For a root tarball, *config is replaced by what the
 * archive holds as IMAGE_EXPORTED_CONFIG, if anything.
 */
int layer_apply(struct ext4 *ext4, struct stream *stream, uint64_t size, json_t **config,
                struct error *err);
