#include "image/blocks.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "image/limits.h"

#define BUFFER_SIZE MIB

void blocks_init(struct blocks *blocks, int fd, uint32_t first)
{
    *blocks = (struct blocks){
        .fd = fd,
        .offset = (uint64_t)first * BLOCKS_SIZE,
        .buffer = must_alloc(BUFFER_SIZE),
    };
}

void blocks_free(struct blocks *blocks)
{
    free(blocks->buffer);
    fd_close(&blocks->fd);
}

uint32_t blocks_begin(struct blocks *blocks)
{
    size_t end = roundup(blocks->used, BLOCKS_SIZE);

    memset(blocks->buffer + blocks->used, 0, end - blocks->used);
    blocks->used = end;
    return (uint32_t)((blocks->offset + end) / BLOCKS_SIZE);
}

int blocks_check_room(const struct blocks *blocks, uint64_t size, struct error *err)
{
    if (size > IMAGE_BYTES_MAX || blocks->offset + blocks->used + size > IMAGE_BYTES_MAX)
        return error_set(err, "the image expands past the limit of %d GiB",
                         (int)(IMAGE_BYTES_MAX / GIB));
    return 0;
}

bool blocks_is_zero(const char block[BLOCKS_SIZE])
{
    return !block[0] && memcmp(block, block + 1, BLOCKS_SIZE - 1) == 0;
}

int blocks_flush(struct blocks *blocks, struct error *err)
{
    blocks_begin(blocks);
    for (size_t start = 0, end; start < blocks->used; start = end + BLOCKS_SIZE) {
        for (end = start; end < blocks->used && !blocks_is_zero(blocks->buffer + end);)
            end += BLOCKS_SIZE;
        if (end > start && (lseek(blocks->fd, (off_t)(blocks->offset + start), SEEK_SET) < 0 ||
                            fd_write_all(blocks->fd, blocks->buffer + start, end - start) < 0))
            return error_errno(err, "cannot write the image");
    }
    /* The disk works while we do, and the final fsync finds little left. */
    sync_file_range(blocks->fd, (off_t)blocks->offset, (off_t)blocks->used, SYNC_FILE_RANGE_WRITE);
    blocks->offset += blocks->used;
    blocks->used = 0;
    return 0;
}

int blocks_append(struct blocks *blocks, const void *data, uint64_t size, struct error *err)
{
    if (blocks_check_room(blocks, size, err) < 0)
        return -1;
    for (uint64_t done = 0, part; done < size; done += part) {
        if (blocks->used == BUFFER_SIZE && blocks_flush(blocks, err) < 0)
            return -1;
        part = MIN(size - done, BUFFER_SIZE - blocks->used);
        if (!data && part == BUFFER_SIZE) {
            blocks->offset += part;
            continue;
        }
        if (data)
            memcpy(blocks->buffer + blocks->used, (const char *)data + done, part);
        else
            memset(blocks->buffer + blocks->used, 0, part);
        blocks->used += part;
    }
    return 0;
}
