#include "netstack/slice.h"

#include <string.h>

bool slice_next(struct slice *slice, struct iovec *piece)
{
    if (slice->size == 0)
        return false;
    for (; slice->offset >= slice->iov->iov_len; slice->iov++)
        slice->offset -= slice->iov->iov_len;
    piece->iov_base = (char *)slice->iov->iov_base + slice->offset;
    piece->iov_len = MIN(slice->iov->iov_len - slice->offset, slice->size);
    *slice = slice_after(*slice, piece->iov_len);
    return true;
}

bool slice_take(struct slice *slice, void *to, size_t size)
{
    if (size > slice->size)
        return false;

    struct slice front = slice_front(*slice, size);

    for (struct iovec piece; slice_next(&front, &piece);)
        to = mempcpy(to, piece.iov_base, piece.iov_len);
    front.size = slice->size - size;
    *slice = front;
    return true;
}

unsigned slice_to_iov(struct slice slice, struct iovec *iov, unsigned capacity)
{
    unsigned count = 0;

    while (count < capacity && slice_next(&slice, &iov[count]))
        count++;
    return count;
}
