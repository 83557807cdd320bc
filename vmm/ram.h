/* The guest's RAM: one memfd, which the device process maps too, as regions around the hole. */
#pragma once

#include "base/error.h"
#include "virtio/memory.h"

/* Offsets are those of the memfd and of `host`: the hole takes none. */
struct ram_range {
    uint64_t offset, size;
};

struct ram {
    int fd;
    uint64_t size;
    char *host;
    struct guest_memory memory;
};

/* `size` is a multiple of GUEST_HUGE_PAGE. */
int ram_create(struct ram *ram, int vm, uint64_t size, struct error *err);

/* False unless all those bytes lie in one region. */
bool ram_find(const struct ram *ram, struct gpa address, uint64_t size, struct ram_range *range);

struct gpa ram_address_of(uint64_t offset);

/*
 * Backs the blocks that `range` touches with huge pages, if the host has any to spare. One costs
 * as much as a few dozen faults, and saves up to 512.
 */
void ram_make_huge(const struct ram *ram, struct ram_range range);

/* Gives the pages back to the host. They read as zeros afterwards. */
void ram_discard(const struct ram *ram, struct ram_range range);
