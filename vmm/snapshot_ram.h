/*
 * Guest RAM in a snapshot: a sparse image at the start of the file, and a list of what it holds.
 *
 * The device process must see every page that a device may be handed, so those are copied back into
 * the shared memfd. The guest's kernel has named the pages that no device ever gets: its own image,
 * its page structures and its boot-time tables. Those are most of a booted guest, and they are
 * mapped copy-on-write from the file, in this process alone.
 */
#pragma once

#include "base/buffer.h"
#include "vmm/paravirt.h"

struct snapshot_extent {
    struct ram_range range;
    uint64_t mapped; /* or else copied */
};

/* Writes the image, and appends its snapshot_extents to `extents`. */
int snapshot_ram_save(const struct paravirt *guest, int fd, struct buffer *extents,
                      struct error *err);

/* Whether they are ascending, apart, whole pages, and within `size` bytes. */
bool snapshot_ram_check(const struct snapshot_extent *extents, size_t count, uint64_t size);

/* Fills RAM that is new, from checked extents. */
int snapshot_ram_restore(struct paravirt *guest, int fd, const struct snapshot_extent *extents,
                         size_t count, struct error *err);
