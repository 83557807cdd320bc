/* What a kernel's file says about loading it. The file may be anything. */
#pragma once

#include <asm/bootparam.h>

#include "base/error.h"

#define KERNEL_SEGMENTS_MAX 16 /* Linux has 4 */

struct kernel_segment {
    uint64_t offset, size; /* in the file */
    uint64_t address;
};

/* Each segment lies within the file, and between `start` and `end`. */
struct kernel_file {
    unsigned count;
    struct kernel_segment segments[KERNEL_SEGMENTS_MAX];
    uint64_t start, end; /* the memory that it needs, within the layout's bounds for a kernel */
    uint64_t entry;      /* in 64-bit mode */
    struct setup_header header;
};

/* Takes an x86-64 ELF kernel or a bzImage. The error does not name the file. */
int kernel_file_read(int fd, struct kernel_file *kernel, struct error *err);
