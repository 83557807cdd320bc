#include "history/held_reads.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/hash.h"

#define SLOTS (1U << 20)
#define HASHED_MAX (1 * MIB) /* a larger file is known by its size and time alone */

struct slot {
    uint32_t path, stamp;
    uint64_t content;
};

int held_open_reads(const struct held *store)
{
    return openat(store->top, "read", O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
}

static off_t place_of(const char *path)
{
    return (off_t)(held_hash_of(path) % SLOTS * sizeof(struct slot));
}

static uint32_t tag_of(const char *path)
{
    return (uint32_t)(held_hash_of(path) >> 32) | 1;
}

static struct slot load(int reads, const char *path)
{
    struct slot slot;

    if (pread(reads, &slot, sizeof(slot), place_of(path)) != sizeof(slot) ||
        slot.path != tag_of(path))
        return (struct slot){0};
    return slot;
}

static void store(int reads, const char *path, struct slot slot)
{
    if (pwrite(reads, &slot, sizeof(slot), place_of(path)) < 0)
        return; /* a full disk must not stop a read */
}

/* The content is read only if the stamp is not that of `last`. */
static struct slot describe(const char *path, int fd, struct slot last)
{
    struct stat file = {0};
    char bytes[16 * KIB];

    fstat(fd, &file);

    uint64_t parts[] = {(uint64_t)file.st_size, clock_ns_of(file.st_mtim),
                        clock_ns_of(file.st_ctim)};
    struct slot now = {tag_of(path), (uint32_t)hash_bytes(HASH_START, parts, sizeof(parts)),
                       HASH_START};
    if (last.path && last.stamp == now.stamp)
        return last;
    if ((uint64_t)file.st_size > HASHED_MAX) {
        now.content = hash_bytes(now.content, parts, 2 * sizeof(*parts));
        return now;
    }
    for (ssize_t at = 0, size;
         at < file.st_size && (size = pread(fd, bytes, sizeof(bytes), at)) > 0; at += size)
        now.content = hash_bytes(now.content, bytes, (size_t)size);
    return now;
}

void held_note_read(int reads, const char *path, int file)
{
    struct slot last = load(reads, path), now = describe(path, file, last);

    if (!last.path || last.stamp != now.stamp)
        store(reads, path, now);
}

void held_reset_read(int reads, const char *path, bool is_behind)
{
    store(reads, path, (struct slot){.path = is_behind ? tag_of(path) : 0});
}

bool held_has_read_another(int reads, const char *path, int directory, const char *name)
{
    struct slot last = load(reads, path);
    AUTO_CLOSE int fd =
        last.path ? openat(directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC) : -1;

    return last.path && describe(path, fd, last).content != last.content;
}
