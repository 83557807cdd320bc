/* Applies one untrusted tar to a filesystem that is being made. Nothing touches the host's tree. */
#pragma once

#include "image/ext4.h"
#include "image/stream.h"

enum layer_kind {
    LAYER_ROOT, /* a plain root tarball */
    LAYER_OCI,  /* whiteouts apply, and the caller checks a digest */
};

/* Reads `stream`, which holds `size` stored bytes, as far as the end of the archive. */
int layer_apply(struct ext4 *ext4, struct stream *stream, uint64_t size, enum layer_kind kind,
                struct error *err);
