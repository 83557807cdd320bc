/*
 * Guest RAM in a snapshot: a sparse image at the start of the file, and a list of what it holds.
 *
 * The device process must see every page that a device may be handed, so those are copied back into
 * the shared memfd. At its ready point the guest's kernel names the blocks that it has used so far,
 * and from then on hands devices only copies of what lies in them. So they are mapped copy-on-write
 * from the file, in this process alone, but for the pages that a device has been lent already.
 */
#pragma once

#include "base/buffer.h"
#include "vmm/paravirt.h"

struct snapshot_extent {
    struct ram_range range;
    uint64_t mapped; /* or else copied */
};

/* Writes the image, and appends its snapshot_extents to `extents`. `lent` holds ram_ranges. */
int snapshot_ram_save(const struct paravirt *guest, const struct buffer *lent, int fd,
                      struct buffer *extents, struct error *err);

/* Whether they are ascending, apart, whole pages, and within `size` bytes. */
bool snapshot_ram_check(const struct snapshot_extent *extents, size_t count, uint64_t size);

/* Fills RAM that is new, from checked extents. */
int snapshot_ram_restore(struct paravirt *guest, int fd, const struct snapshot_extent *extents,
                         size_t count, struct error *err);
