/*
 * Appends data to a filesystem whose size is not known yet. Every file lands in one piece, in the
 * order of arrival, and a block of zeros stays a hole in the host's file.
 */
#pragma once

#include "base/error.h"

#define BLOCKS_SIZE 4096U

struct blocks {
    int fd;
    uint64_t offset; /* in the file, of buffer[0] */
    size_t used;
    char *buffer;
};

/* Takes `fd` over. */
void blocks_init(struct blocks *blocks, int fd, uint32_t first);
void blocks_free(struct blocks *blocks);

/* Pads the block in hand with zeros, and returns the number of the next. */
uint32_t blocks_begin(struct blocks *blocks);
/* Fails unless `size` more bytes keep the image within IMAGE_BYTES_MAX. */
int blocks_check_room(const struct blocks *blocks, uint64_t size, struct error *err);
/* `data` is NULL for zeros. */
int blocks_append(struct blocks *blocks, const void *data, uint64_t size, struct error *err);
int blocks_flush(struct blocks *blocks, struct error *err);

bool blocks_is_zero(const char block[BLOCKS_SIZE]);
