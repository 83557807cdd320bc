#include "base/buffer.h"

#include <assert.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

char *buffer_reserve(struct buffer *buffer, size_t size)
{
    size_t needed = buffer->length + size;

    if (buffer->start + needed > buffer->capacity) {
        if (buffer->length)
            memmove(buffer->storage, buffer_bytes(buffer), buffer->length);
        buffer->start = 0;
        /* With as much again to spare, moving costs no more than was added since the last move. */
        if (needed + buffer->length > buffer->capacity) {
            buffer->capacity = needed + buffer->length;
            buffer->storage = must_realloc(buffer->storage, buffer->capacity);
        }
    }
    return buffer->storage ? buffer_bytes(buffer) + buffer->length : NULL;
}

char *buffer_extend(struct buffer *buffer, size_t size)
{
    char *room = buffer_reserve(buffer, size);

    buffer->length += size;
    return room;
}

void buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
    if (size)
        memcpy(buffer_extend(buffer, size), bytes, size);
}

void buffer_drop(struct buffer *buffer, size_t size)
{
    assert(size <= buffer->length);
    buffer->length -= size;
    buffer->start = buffer->length ? buffer->start + size : 0;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->storage);
    *buffer = (struct buffer){0};
}

ssize_t buffer_flush(struct buffer *buffer, int fd)
{
    ssize_t put = buffer->length ? write(fd, buffer_bytes(buffer), buffer->length) : 0;

    if (put < 0)
        return errno == EAGAIN || errno == EINTR ? 0 : -1;
    buffer_drop(buffer, (size_t)put);
    return put;
}
