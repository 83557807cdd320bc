/* A position in a list of buffers. Devices read and write requests through these alone. */
#pragma once

#include <sys/uio.h>

#include "base/util.h"

/* iov and count describe exactly the bytes that are left, so they can go to readv as they are. */
struct cursor {
    struct iovec *iov;
    unsigned count;
    size_t left;
};

/* Each moves the cursor on, or returns false and does nothing if fewer bytes are left. */
bool cursor_read(struct cursor *cursor, void *to, size_t size);
bool cursor_write(struct cursor *cursor, const void *from, size_t size);
bool cursor_skip(struct cursor *cursor, size_t size);

/* Forgets all but the first `size` bytes. */
void cursor_limit(struct cursor *cursor, size_t size);

/*
 * Moves the first `size` bytes to `front`, for a header that is written after its payload.
 * `storage` needs an element for each of those bytes, as the guest chooses the layout.
 */
bool cursor_split(struct cursor *cursor, size_t size, struct cursor *front, struct iovec *storage);

/* Takes the last byte off the end. NULL if nothing is left. */
uint8_t *cursor_take_last(struct cursor *cursor);
