/*
 * Reads a part of a file, expanding gzip, zstd, xz or bzip2 if it finds one. A thread of its own
 * keeps ahead of the reader. The content is untrusted.
 */
#pragma once

#include <archive.h>
#include <sys/types.h>

#include "image/store.h"

struct region {
    int fd;
    uint64_t offset, size;
};

struct stream_digests {
    char stored[IMAGE_DIGEST_SIZE]; /* only where asked for */
    char expanded[IMAGE_DIGEST_SIZE];
};

struct stream;

struct stream *stream_open(const struct region *region, bool digest_stored);
/* Lends the next piece until the next call. Returns its size, or 0 at the end. */
ssize_t stream_read(struct stream *stream, const void **piece, struct error *err);
/* How much of the region has been read. */
uint64_t stream_position(const struct stream *stream);
/* Frees the stream. With `digests`, it first reads to the end, and can fail. */
int stream_close(struct stream *stream, struct stream_digests *digests, struct error *err);

/* Lets a reader expand the same formats as a stream. */
void stream_support_filters(struct archive *archive);
/* Fills `err` from libarchive's last error. */
int stream_archive_error(struct archive *archive, struct error *err);
