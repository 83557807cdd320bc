#include "image/template.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "image/ext4.h"

struct packed {
    struct template_header header;
    char data[];
};

static int add_block(struct packed **packed, size_t *size, uint64_t offset, const char *block,
                     struct error *err)
{
    struct template_run *run = (*packed)->header.runs, *end = run + TEMPLATE_RUNS_MAX;

    while (run < end && run->size && run->offset + run->size != offset)
        run++;
    if (run == end)
        return error_set(err, "an empty disk's data lies in over %d places", TEMPLATE_RUNS_MAX);
    run->offset = offset - run->size;
    run->size += BLOCKS_SIZE;
    *packed = must_realloc(*packed, *size + BLOCKS_SIZE);
    memcpy((char *)*packed + *size, block, BLOCKS_SIZE);
    *size += BLOCKS_SIZE;
    return 0;
}

static int pack(int disk, int dir, const char *name, struct error *err)
{
    size_t size = sizeof(struct packed);
    AUTO_FREE struct packed *packed = must_alloc(size);
    char block[BLOCKS_SIZE];

    memcpy(packed->header.magic, TEMPLATE_MAGIC, sizeof(packed->header.magic));
    for (off_t at = 0; (at = lseek(disk, at, SEEK_DATA)) >= 0; at += BLOCKS_SIZE) {
        if (fd_read_all(disk, block, sizeof(block)) != sizeof(block))
            return error_errno(err, "cannot read the new disk");
        if (!blocks_is_zero(block) && add_block(&packed, &size, (uint64_t)at, block, err) < 0)
            return -1;
    }
    return file_replace(dir, name, packed, size, err);
}

int template_make(const char *directory, const char *name, struct error *err)
{
    char *kind;
    uint64_t size = strtoull(name, &kind, 10);
    AUTO_CLOSE int disk = memfd_create("disk", MFD_CLOEXEC);

    if (disk < 0)
        return error_errno(err, "cannot make a file in memory");
    if (ext4_make_disk(disk, size, strcmp(kind, "." TEMPLATE_JOURNAL) == 0, err) < 0)
        return -1;
    AUTO_CLOSE int dir = file_open_dir(directory, err);
    return dir < 0 ? -1 : pack(disk, dir, name, err);
}
