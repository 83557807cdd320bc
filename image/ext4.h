/*
 * Makes ext4 filesystems in plain files, without root. Data is written first, as it arrives. Only
 * then, with every count known, does libext2fs lay the filesystem's own structures around it.
 */
#pragma once

#include "image/blocks.h"
#include "image/tree.h"

struct ext4 {
    struct tree tree;
    struct blocks blocks;
};

/* Starts an image in the empty file `fd`, and takes that over. The caller fills tree and blocks. */
void ext4_init(struct ext4 *ext4, int fd);
/* Completes the image, just large enough for its content, and syncs it. */
int ext4_finish(struct ext4 *ext4, struct error *err);
void ext4_free(struct ext4 *ext4);

/* Makes what image_make_disk promises in the empty file `fd`, and syncs it. */
int ext4_make_disk(int fd, uint64_t size, bool journal, struct error *err);

/* Fills `err` from a code of libext2fs, which may be an errno. */
int ext4_error(struct error *err, long code, const char *what);
