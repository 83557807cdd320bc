#include "virtio/cursor.h"

#include <string.h>

/* Takes up to `size` bytes of the first buffer. No buffer in a cursor is empty. */
static struct iovec take(struct cursor *cursor, size_t size)
{
    struct iovec *first = cursor->iov;
    struct iovec piece = {first->iov_base, MIN(size, first->iov_len)};

    first->iov_base = (char *)first->iov_base + piece.iov_len;
    first->iov_len -= piece.iov_len;
    cursor->left -= piece.iov_len;
    if (!first->iov_len) {
        cursor->iov++;
        cursor->count--;
    }
    return piece;
}

bool cursor_read(struct cursor *cursor, void *to, size_t size)
{
    if (size > cursor->left)
        return false;
    while (size) {
        struct iovec piece = take(cursor, size);

        to = mempcpy(to, piece.iov_base, piece.iov_len);
        size -= piece.iov_len;
    }
    return true;
}

bool cursor_write(struct cursor *cursor, const void *from, size_t size)
{
    if (size > cursor->left)
        return false;
    while (size) {
        struct iovec piece = take(cursor, size);

        memcpy(piece.iov_base, from, piece.iov_len);
        from = (const char *)from + piece.iov_len;
        size -= piece.iov_len;
    }
    return true;
}

bool cursor_skip(struct cursor *cursor, size_t size)
{
    if (size > cursor->left)
        return false;
    while (size)
        size -= take(cursor, size).iov_len;
    return true;
}

void cursor_limit(struct cursor *cursor, size_t size)
{
    while (cursor->left > size) {
        struct iovec *last = &cursor->iov[cursor->count - 1];
        size_t cut = MIN(cursor->left - size, last->iov_len);

        last->iov_len -= cut;
        cursor->left -= cut;
        if (!last->iov_len)
            cursor->count--;
    }
}

bool cursor_split(struct cursor *cursor, size_t size, struct cursor *front, struct iovec *storage)
{
    if (size > cursor->left)
        return false;
    *front = (struct cursor){.iov = storage, .left = size};
    while (size) {
        storage[front->count] = take(cursor, size);
        size -= storage[front->count++].iov_len;
    }
    return true;
}

uint8_t *cursor_take_last(struct cursor *cursor)
{
    if (!cursor->left)
        return NULL;

    const struct iovec *last = &cursor->iov[cursor->count - 1];
    uint8_t *byte = (uint8_t *)last->iov_base + last->iov_len - 1;

    cursor_limit(cursor, cursor->left - 1);
    return byte;
}
