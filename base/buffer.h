/* A queue of bytes that grows as needed: its user sets the bound. Zeroed, it is empty. */
#pragma once

#include "base/util.h"

struct buffer {
    char *storage;
    size_t capacity, start, length;
};

static inline char *buffer_bytes(const struct buffer *buffer)
{
    return buffer->storage ? buffer->storage + buffer->start : NULL;
}

/* Room for `size` more bytes, at the end. Add to `length` what was put there. */
char *buffer_reserve(struct buffer *buffer, size_t size);
/* The same, for all of them. */
char *buffer_extend(struct buffer *buffer, size_t size);
void buffer_append(struct buffer *buffer, const void *bytes, size_t size);

/* Takes bytes off the front. They stay readable until more are added. */
void buffer_drop(struct buffer *buffer, size_t size);
void buffer_free(struct buffer *buffer);

/* Writes and drops what a non-blocking descriptor takes. Returns how much, or -1 with errno. */
ssize_t buffer_flush(struct buffer *buffer, int fd);
