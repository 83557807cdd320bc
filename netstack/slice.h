/*
 * A view of scattered bytes, passed by value. It may look into guest memory, so whatever is judged
 * is first copied out of it.
 */
#pragma once

#include <sys/uio.h>

#include "base/util.h"

struct slice {
    const struct iovec *iov;
    size_t offset; /* into iov[0], and perhaps past its end */
    size_t size;
};

/* A view of one buffer, good until the end of the enclosing block. */
#define SLICE(bytes, length) ((struct slice){&(struct iovec){(void *)(bytes), length}, 0, length})

/* Takes the next contiguous piece off the front. False when nothing is left. */
bool slice_next(struct slice *slice, struct iovec *piece);

/* Moves `size` bytes off the front, or returns false and does nothing if there are fewer. */
bool slice_take(struct slice *slice, void *to, size_t size);

/* Describes as much of the slice as `capacity` elements can. Returns how many it used. */
unsigned slice_to_iov(struct slice slice, struct iovec *iov, unsigned capacity);

static inline struct slice slice_front(struct slice slice, size_t size)
{
    slice.size = MIN(slice.size, size);
    return slice;
}

static inline struct slice slice_after(struct slice slice, size_t size)
{
    size = MIN(slice.size, size);
    slice.offset += size;
    slice.size -= size;
    return slice;
}
