/*
 * The one door to guest memory. The guest writes that memory at any time, so whoever reads it
 * copies once, checks the copy and uses the copy.
 */
#pragma once

#include "base/util.h"

#define GUEST_REGIONS_MAX 8 /* as many as a vhost-user memory table holds */

#define GUEST_HUGE_PAGE (2 * MIB)

/* A guest-physical address. A type of its own, so that it never passes for a pointer or a size. */
struct gpa {
    uint64_t value;
};
#define GPA(address) ((struct gpa){address})

struct guest_region {
    struct gpa start;
    uint64_t size;
    void *host;
    int fd; /* what it is mapped from, where that is kept for passing on */
    uint64_t offset;
};

struct guest_memory {
    unsigned count;
    struct guest_region regions[GUEST_REGIONS_MAX];
};

/* Where those bytes are in this process, or NULL unless all of them lie in one region. */
void *guest_memory_at(const struct guest_memory *memory, struct gpa address, uint64_t size);

/* Maps a region's file, shared, where its huge pages stay whole. Fails as mmap does. */
void *guest_memory_map(int fd, uint64_t offset, uint64_t size);
