#include "vmm/snapshot_ram.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "boot/layout.h"

#define MAPPED_MIN (64 * KIB)      /* less is copied sooner than it is mapped and faulted in */
#define HUGE_WORTH_MIN (256 * KIB) /* of a block: that many faults cost what a huge page does */

struct writer {
    const struct ram *ram;
    int fd;
    struct buffer *extents;
};

static uint64_t end_of(struct ram_range range)
{
    return range.offset + range.size;
}

static bool is_zero(const char *page)
{
    static const char zeros[GUEST_PAGE];

    return memcmp(page, zeros, GUEST_PAGE) == 0;
}

/* Between RAM and the same offset of the file. */
static int transfer(const struct ram *ram, int fd, struct ram_range range, bool save,
                    struct error *err)
{
    for (uint64_t at = range.offset; at < end_of(range);) {
        ssize_t moved = save ? pwrite(fd, ram->host + at, end_of(range) - at, (off_t)at)
                             : pread(fd, ram->host + at, end_of(range) - at, (off_t)at);

        if (moved <= 0)
            return error_code(err, moved ? errno : ENODATA, "cannot %s the guest's memory",
                              save ? "write" : "read");
        at += (uint64_t)moved;
    }
    return 0;
}

static void add_extent(const struct writer *writer, struct ram_range range, bool mapped)
{
    struct snapshot_extent extent = {range, mapped};

    buffer_append(writer->extents, &extent, sizeof(extent));
}

/* Leaves holes for pages of zeros. */
static int write_pages(const struct writer *writer, uint64_t at, uint64_t end, bool copied,
                       struct error *err)
{
    for (; at < end; at += GUEST_PAGE) {
        struct ram_range run = {at, 0};

        for (; at < end && !is_zero(writer->ram->host + at); at += GUEST_PAGE)
            run.size += GUEST_PAGE;
        if (transfer(writer->ram, writer->fd, run, true, err) < 0)
            return -1;
        if (run.size && copied)
            add_extent(writer, run, false);
    }
    return 0;
}

/* Looks only at pages that the memfd has: reading another would allocate it. */
static int write_shared(const struct writer *writer, uint64_t at, uint64_t end, struct error *err)
{
    while (at < end) {
        off_t data = lseek(writer->ram->fd, (off_t)at, SEEK_DATA);

        if (data < 0)
            return errno == ENXIO ? 0 : error_errno(err, "cannot find the guest's pages");
        if ((uint64_t)data >= end)
            return 0;
        at = MIN((uint64_t)lseek(writer->ram->fd, data, SEEK_HOLE), end);
        if (write_pages(writer, (uint64_t)data, at, true, err) < 0)
            return -1;
    }
    return 0;
}

int snapshot_ram_save(const struct paravirt *guest, int fd, struct buffer *extents,
                      struct error *err)
{
    struct writer writer = {guest->ram, fd, extents};
    uint64_t done = 0;

    for (const struct paravirt_range *named = guest->ranges;
         named < guest->ranges + guest->range_count; named++) {
        if (named->fixed && named->range.size < MAPPED_MIN)
            continue;
        if (write_shared(&writer, done, named->range.offset, err) < 0)
            return -1;
        done = end_of(named->range);
        if (!named->fixed)
            continue;
        if (write_pages(&writer, named->range.offset, done, false, err) < 0)
            return -1;
        add_extent(&writer, named->range, true);
    }
    return write_shared(&writer, done, guest->ram->size, err);
}

bool snapshot_ram_check(const struct snapshot_extent *extents, size_t count, uint64_t size)
{
    uint64_t done = 0;
    size_t mapped = 0;

    for (const struct snapshot_extent *extent = extents; extent < extents + count; extent++) {
        struct ram_range range = extent->range;

        if (range.offset < done || range.offset > size || range.size > size - range.offset ||
            (range.offset | range.size) % GUEST_PAGE)
            return false;
        done = end_of(range);
        mapped += extent->mapped != 0;
    }
    return mapped <= PARAVIRT_RANGES_MAX;
}

/* A block that is partly mapped from the file cannot be one page. */
static void make_full_blocks_huge(const struct ram *ram, const struct snapshot_extent *extents,
                                  size_t count)
{
    for (uint64_t block = 0, first = 0; first < count; block += RAM_HUGE_PAGE) {
        uint64_t end, copied = 0;
        bool whole = true;

        block = MAX(block, extents[first].range.offset / RAM_HUGE_PAGE * RAM_HUGE_PAGE);
        end = block + RAM_HUGE_PAGE;
        for (size_t i = first; i < count && extents[i].range.offset < end; i++) {
            whole &= !extents[i].mapped;
            copied += MIN(end_of(extents[i].range), end) - MAX(extents[i].range.offset, block);
            first += end_of(extents[i].range) <= end;
        }
        if (whole && copied >= HUGE_WORTH_MIN)
            ram_make_huge(ram, (struct ram_range){block, RAM_HUGE_PAGE});
    }
}

int snapshot_ram_restore(struct paravirt *guest, int fd, const struct snapshot_extent *extents,
                         size_t count, struct error *err)
{
    const struct ram *ram = guest->ram;

    make_full_blocks_huge(ram, extents, count);
    for (const struct snapshot_extent *extent = extents; extent < extents + count; extent++) {
        struct ram_range range = extent->range;

        if (!extent->mapped && transfer(ram, fd, range, false, err) < 0)
            return -1;
        if (!extent->mapped)
            continue;
        if (mmap(ram->host + range.offset, range.size, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, fd, (off_t)range.offset) == MAP_FAILED)
            return error_errno(err, "cannot map the guest's memory");
        paravirt_add_range(guest, (struct paravirt_range){range, .fixed = true});
    }
    return 0;
}
