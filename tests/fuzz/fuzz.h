/*
 * The frame of every libFuzzer target. An input is a script: steps between separators, each of
 * which begins with a letter that says what it does. tests/fuzz/seeds.py writes the first scripts.
 *
 * A target runs under Landlock, and can write only below the directory in which it was started.
 */
#pragma once

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/util.h"

#define FUZZ_SEPARATOR "|~|"
#define FUZZ_SECRET "hunter22" /* for what a guest must never get to see */

struct input {
    const uint8_t *at;
    size_t left;
};

/* Each target defines these. The first is optional, and is given an empty directory FUZZ_SCRATCH.
 */
#define FUZZ_SCRATCH "scratch"
void fuzz_setup(void);
void fuzz_one(struct input *script);

/* Takes the next step, and returns its letter, or 0 at the end. */
char input_step(struct input *script, struct input *step);
/* Past the end of the input, these give zeros. Numbers are little-endian. */
void input_fill(struct input *input, void *to, size_t size);
uint64_t input_number(struct input *input, size_t size);

/* For the caller to free: a block of exactly that size, so that ASan sees its end, or a string. */
void *input_copy(struct input input);
char *input_text(struct input input);
/* The same, with each tar header's checksum made right, which no mutation would achieve. */
void *input_tar(struct input input);

/* For the target's own errors, which it expects. */
extern struct error fuzz_error;

/* An unnamed file with that content, at offset 0. */
int fuzz_file(const void *bytes, size_t size);
void fuzz_write(const char *path, const char *text);
/* Non-blocking Unix sockets. */
void fuzz_socket_pair(int type, int ends[2]);
void fuzz_drain(int fd);
/* Makes the directory, or empties it whatever the modes within. */
void fuzz_clear(const char *path);
/* The time of the last change to the inode. */
uint64_t fuzz_stamp(const char *path);
bool fuzz_shows_secret(const void *bytes, size_t size);

/* Like assert, for a call that must be made. */
#define require(condition)                                                                         \
    do {                                                                                           \
        bool holds = (condition);                                                                  \
        assert(holds &&#condition);                                                                \
    } while (0)
