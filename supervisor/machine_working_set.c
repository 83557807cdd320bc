#include "supervisor/machine_working_set.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/fd.h"
#include "base/file.h"
#include "boot/layout.h"
#include "proto/vmm.h"

#define MAPS_MAX (4 * MIB)
/* Documentation/admin-guide/mm/pagemap.rst */
#define PAGEMAP_FILE_PAGE BIT(61)
#define PAGEMAP_PRESENT BIT(63)

struct mapping {
    uint64_t start, end, offset;
};

struct working_set {
    size_t count;
    struct vmm_page_run runs[VMM_WORKING_SET_MAX];
};

static void add_page(struct working_set *set, uint64_t offset)
{
    struct vmm_page_run *last = set->count ? &set->runs[set->count - 1] : NULL;

    if (last && last->offset + last->size == offset)
        last->size += GUEST_PAGE;
    else if (set->count < VMM_WORKING_SET_MAX)
        set->runs[set->count++] = (struct vmm_page_run){offset, GUEST_PAGE};
}

static void add_mapping(struct working_set *set, int pagemap, struct mapping mapping)
{
    uint64_t entries[512];

    for (uint64_t at = mapping.start; at < mapping.end;) {
        size_t wanted = MIN(ARRAY_SIZE(entries), (mapping.end - at) / GUEST_PAGE);
        size_t size = wanted * sizeof(*entries);

        if (pread(pagemap, entries, size, (off_t)(at / GUEST_PAGE * sizeof(*entries))) !=
            (ssize_t)size)
            return;
        for (size_t i = 0; i < wanted; i++, at += GUEST_PAGE)
            if (entries[i] & PAGEMAP_PRESENT && !(entries[i] & PAGEMAP_FILE_PAGE))
                add_page(set, mapping.offset + at - mapping.start);
    }
}

/* The device is not compared: on btrfs and overlayfs, stat gives another than this line does. */
static bool read_mapping(const char *line, ino_t snapshot, struct mapping *mapping)
{
    uint64_t inode;

    // NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers
    return sscanf(line, "%" SCNx64 "-%" SCNx64 " rw-p %" SCNx64 " %*s %" SCNu64, &mapping->start,
                  &mapping->end, &mapping->offset, &inode) == 4 &&
           inode == snapshot;
}

int machine_working_set_write(pid_t process, ino_t snapshot, int file, struct error *err)
{
    AUTO_FREE char *path = must_format("/proc/%d", process);
    AUTO_CLOSE int proc = open(path, O_PATH | O_CLOEXEC);
    AUTO_CLOSE int pagemap = openat(proc, "pagemap", O_RDONLY | O_CLOEXEC);

    if (pagemap < 0)
        return error_errno(err, "cannot open %s/pagemap", path);

    AUTO_FREE char *maps = file_read(proc, "maps", MAPS_MAX, NULL, err);
    AUTO_FREE struct working_set *set = must_alloc(sizeof(*set));
    struct mapping mapping;

    if (!maps)
        return -1;
    for (char *rest = maps, *line; (line = strsep(&rest, "\n"));)
        if (read_mapping(line, snapshot, &mapping))
            add_mapping(set, pagemap, mapping);
    if (fd_write_all(file, set->runs, set->count * sizeof(*set->runs)) < 0)
        return error_errno(err, "cannot write the working set");
    return 0;
}
