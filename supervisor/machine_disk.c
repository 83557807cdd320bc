#include "supervisor/machine_disk.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/hash.h"
#include "image/store.h"

#define SUPERBLOCK_AT 1024
#define BLOCK_SIZE (4 * KIB)

/* These move the offset that the device process shares, and never uses. */
bool machine_disk_identify(int disk, char superblock[MACHINE_DISK_SUPERBLOCK_SIZE])
{
    return lseek(disk, 0, SEEK_HOLE) < lseek(disk, 0, SEEK_END) &&
           pread(disk, superblock, MACHINE_DISK_SUPERBLOCK_SIZE, SUPERBLOCK_AT) ==
               MACHINE_DISK_SUPERBLOCK_SIZE;
}

/* A block of zeros is left out: a hole may come to count as data, once it has been read. */
static int hash_disk(int disk, uint64_t *hash, struct error *err)
{
    static const char zeros[BLOCK_SIZE];
    char block[BLOCK_SIZE];

    *hash = HASH_START;
    for (off_t at = BLOCK_SIZE; (at = lseek(disk, at, SEEK_DATA)) >= 0; at += BLOCK_SIZE) {
        at -= at % (off_t)BLOCK_SIZE;
        if (pread(disk, block, sizeof(block), at) != sizeof(block))
            return error_errno(err, "cannot read the sandbox's disk");
        if (memcmp(block, zeros, sizeof(block)) != 0)
            *hash = hash_bytes(hash_bytes(*hash, &at, sizeof(at)), block, sizeof(block));
    }
    return errno == ENXIO ? 0 : error_errno(err, "cannot read the sandbox's disk");
}

/* A hash will do: only the image has had a say, and only its own clones would suffer. */
int machine_disk_check_new(int disk, struct error *err)
{
    AUTO_CLOSE int model = memfd_create("disk", MFD_CLOEXEC);
    uint64_t expected, found;

    if (model < 0)
        return error_errno(err, "cannot make a file in memory");
    if (image_make_disk(model, (uint64_t)lseek(disk, 0, SEEK_END), false, err) < 0 ||
        hash_disk(model, &expected, err) < 0 || hash_disk(disk, &found, err) < 0)
        return -1;
    return found == expected ? 0 : error_set(err, "the guest has already written to its disk");
}
