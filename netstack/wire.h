/* Reading and writing the big-endian fields of a message that is in our own memory. */
#pragma once

#include <assert.h>
#include <string.h>

#include "base/util.h"

/* A read past the end gives zeros and sets `failed`, so one check after many reads is enough. */
struct reader {
    const uint8_t *at;
    size_t left;
    bool failed;
};

/* Takes the next `size` bytes, as a reader of their own. */
static inline struct reader read_bytes(struct reader *reader, size_t size)
{
    if (size > reader->left) {
        *reader = (struct reader){.at = reader->at, .failed = true};
        return *reader;
    }

    struct reader part = {reader->at, size, reader->failed};

    reader->at += size;
    reader->left -= size;
    return part;
}

static inline uint32_t read_number(struct reader *reader, size_t size)
{
    struct reader field = read_bytes(reader, size);
    uint32_t number = 0;

    for (size_t i = 0; i < field.left; i++)
        number = number << 8 | field.at[i];
    return number;
}

/* Takes a length of `length_size` bytes, and then that many bytes. */
static inline struct reader read_vector(struct reader *reader, size_t length_size)
{
    return read_bytes(reader, read_number(reader, length_size));
}

/* The caller makes sure of the room. */
struct writer {
    uint8_t *start;
    size_t size, capacity;
};

static inline void write_bytes(struct writer *writer, const void *bytes, size_t size)
{
    assert(size <= writer->capacity - writer->size);
    memcpy(writer->start + writer->size, bytes, size);
    writer->size += size;
}

static inline void write_number(struct writer *writer, size_t size, uint32_t number)
{
    while (size--)
        write_bytes(writer, &(uint8_t){(uint8_t)(number >> 8 * size)}, 1);
}
