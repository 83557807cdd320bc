#include "vmm/snapshot_ram.h"

#include <linux/mman.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "boot/layout.h"

#define HUGE_WORTH_MIN (256 * KIB) /* of a block: that many faults cost what a huge page does */

struct writer {
    const struct ram *ram;
    int fd;
    struct buffer *extents;
    uint8_t *lent; /* a bit for each page */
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

/* Leaves out pages of zeros. */
static int write_pages(const struct writer *writer, uint64_t at, uint64_t end, struct error *err)
{
    for (; at < end; at += GUEST_PAGE) {
        struct ram_range run = {at, 0};

        for (; at < end && !is_zero(writer->ram->host + at); at += GUEST_PAGE)
            run.size += GUEST_PAGE;
        if (transfer(writer->ram, writer->fd, run, true, err) < 0)
            return -1;
        if (run.size)
            add_extent(writer, run, false);
    }
    return 0;
}

static bool is_lent(const struct writer *writer, uint64_t at)
{
    return isset(writer->lent, at / GUEST_PAGE);
}

/* Where the file can have huge pages, as on tmpfs, each clone faults a block in at one stroke. */
static int write_private(const struct writer *writer, struct ram_range range, struct error *err)
{
    if (transfer(writer->ram, writer->fd, range, true, err) < 0)
        return -1;

    void *view = guest_memory_map(writer->fd, range.offset, range.size);
    if (view != MAP_FAILED) {
        madvise(view, range.size, MADV_COLLAPSE);
        munmap(view, range.size);
    }
    for (uint64_t start = range.offset, end = start; start < end_of(range); start = end) {
        while (end < end_of(range) && is_lent(writer, end) == is_lent(writer, start))
            end += GUEST_PAGE;
        if (!is_lent(writer, start))
            add_extent(writer, (struct ram_range){start, end - start}, true);
        else if (write_pages(writer, start, end, err) < 0)
            return -1;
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
        if (write_pages(writer, (uint64_t)data, at, err) < 0)
            return -1;
    }
    return 0;
}

static uint8_t *mark_pages(const struct ram *ram, const struct buffer *ranges)
{
    const struct ram_range *first = (const void *)buffer_bytes(ranges);
    uint8_t *marks = must_alloc(howmany(ram->size / GUEST_PAGE, NBBY));

    for (size_t i = 0; i < ranges->length / sizeof(*first); i++)
        for (uint64_t page = first[i].offset / GUEST_PAGE; page * GUEST_PAGE < end_of(first[i]);
             page++)
            setbit(marks, page);
    return marks;
}

int snapshot_ram_save(const struct paravirt *guest, const struct buffer *lent, int fd,
                      struct buffer *extents, struct error *err)
{
    AUTO_FREE uint8_t *marks = mark_pages(guest->ram, lent);
    struct writer writer = {guest->ram, fd, extents, marks};
    uint64_t done = 0;

    for (const struct paravirt_range *named = guest->ranges;
         named < guest->ranges + guest->range_count; named++) {
        struct ram_range range = named->range;

        if (!range.size)
            continue;
        if (write_shared(&writer, done, range.offset, err) < 0)
            return -1;
        /* A mapping would keep all of a used guest's file on the disk, once it has been resumed. */
        if (named->is_private &&
            (guest->at_ready_point ? write_private(&writer, range, err)
                                   : write_pages(&writer, range.offset, end_of(range), err)) < 0)
            return -1;
        done = end_of(range);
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

static void make_full_blocks_huge(const struct ram *ram, const struct snapshot_extent *extents,
                                  size_t count)
{
    for (uint64_t block = 0, first = 0; first < count; block += GUEST_HUGE_PAGE) {
        uint64_t end, copied = 0;
        bool is_shared = true;

        block = MAX(block, extents[first].range.offset / GUEST_HUGE_PAGE * GUEST_HUGE_PAGE);
        end = block + GUEST_HUGE_PAGE;
        for (size_t i = first; i < count && extents[i].range.offset < end; i++) {
            is_shared &= !extents[i].mapped;
            copied += MIN(end_of(extents[i].range), end) - MAX(extents[i].range.offset, block);
            first += end_of(extents[i].range) <= end;
        }
        if (is_shared && copied >= HUGE_WORTH_MIN)
            ram_make_huge(ram, (struct ram_range){block, GUEST_HUGE_PAGE});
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
        paravirt_add_range(guest, (struct paravirt_range){range, .is_private = true});
    }
    return 0;
}
