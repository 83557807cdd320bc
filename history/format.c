#include "history/format.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"

int stamp_take(int directory, const char *name, struct stamp *stamp, uint64_t *file)
{
    struct statx found;

    if (file_examine(directory, name, &found) < 0)
        return -errno;

    uint64_t birth = (uint64_t)found.stx_btime.tv_sec * NS_PER_S + found.stx_btime.tv_nsec;
    *stamp = (struct stamp){found.stx_size,
                            {found.stx_mtime.tv_sec, found.stx_mtime.tv_nsec},
                            found.stx_mode,
                            found.stx_nlink};
    /* Not the device's number, which a reboot can change. */
    *file =
        found.stx_ino * UINT64_C(0x9e3779b97f4a7c15) + (found.stx_mask & STATX_BTIME ? birth : 0);
    return 0;
}

bool stamp_equals(const struct stamp *one, const struct stamp *other)
{
    return (one->mode & S_IFMT) == (other->mode & S_IFMT) && one->size == other->size &&
           one->modified.tv_sec == other->modified.tv_sec &&
           one->modified.tv_nsec == other->modified.tv_nsec;
}

/* copy_file_range shares blocks where it can, but does not go from one filesystem to another. */
static ssize_t copy_some(int from, int to, off_t at, size_t size)
{
    char bytes[64 * KIB];
    ssize_t done = copy_file_range(from, &(off_t){at}, to, &(off_t){at}, size, 0);

    if (done >= 0 || (errno != EXDEV && errno != EOPNOTSUPP && errno != EINVAL))
        return done;
    done = pread(from, bytes, MIN(size, sizeof(bytes)), at);
    return done <= 0 ? done : pwrite(to, bytes, (size_t)done, at);
}

int64_t history_copy_range(int from, int to, uint64_t offset, uint64_t length)
{
    off_t end = (off_t)MIN(offset + length, INT64_MAX);
    int64_t total = 0;

    for (off_t at = (off_t)offset; at < end;) {
        if ((at = lseek(from, at, SEEK_DATA)) < 0)
            return errno == ENXIO ? total : -errno;

        off_t hole = lseek(from, at, SEEK_HOLE);
        if (hole < 0)
            return -errno;
        while (at < MIN(hole, end)) {
            ssize_t done = copy_some(from, to, at, (size_t)(MIN(hole, end) - at));

            if (done <= 0) /* the host has cut it short meanwhile */
                return done ? -errno : total;
            at += done;
            total += done;
        }
    }
    return total;
}
