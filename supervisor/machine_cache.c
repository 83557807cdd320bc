#include "supervisor/machine_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/fd.h"
#include "base/hash.h"
#include "base/paths.h"

#define BOOT_ID "/proc/sys/kernel/random/boot_id"
#define SEALED_TIME 1000000000 /* a stored file's mtime: any later write changes it */

struct name {
    char text[32];
};

static struct name name_of(const struct machine_cache *cache)
{
    struct name name;

    snprintf(name.text, sizeof(name.text), "%s-%016lx", cache->host_boot, cache->key);
    return name;
}

int machine_cache_open(struct machine_cache *cache, struct error *err)
{
    AUTO_CLOSE int boot = open(BOOT_ID, O_RDONLY | O_CLOEXEC);

    *cache = (struct machine_cache){.dir = -1, .key = UINT64_C(0xcbf29ce484222325)};
    if (boot < 0 || read(boot, cache->host_boot, sizeof(cache->host_boot) - 1) < 0)
        return error_errno(err, "cannot read " BOOT_ID);
    cache->dir = paths_open_user(PATHS_RUNTIME, "starts", err);
    return cache->dir < 0 ? -1 : 0;
}

/* No guest has a say in what is hashed. */
void machine_cache_add(struct machine_cache *cache, const void *bytes, size_t size)
{
    cache->key = hash_bytes(cache->key, bytes, size);
}

void machine_cache_add_file(struct machine_cache *cache, const struct stat *file)
{
    uint64_t identity[] = {file->st_dev, file->st_ino, (uint64_t)file->st_size,
                           (uint64_t)file->st_mtim.tv_sec, (uint64_t)file->st_mtim.tv_nsec};

    machine_cache_add(cache, identity, sizeof(identity));
}

int machine_cache_find(const struct machine_cache *cache)
{
    AUTO_CLOSE int fd = openat(cache->dir, name_of(cache).text, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    struct stat file;

    return fd >= 0 && fstat(fd, &file) == 0 && file.st_mtime == SEALED_TIME ? fd_take(&fd) : -1;
}

void machine_cache_remove(const struct machine_cache *cache)
{
    unlinkat(cache->dir, name_of(cache).text, 0);
}

int machine_cache_begin(const struct machine_cache *cache, struct error *err)
{
    int fd = openat(cache->dir, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);

    return fd < 0 ? error_errno(err, "cannot make a file in the cache") : fd;
}

/* Removes those of earlier boots, then the least recently read if there is no room for one more. */
static bool evict_one(const struct machine_cache *cache)
{
    struct dirent **entries;
    int count = scandirat(cache->dir, ".", &entries, NULL, NULL), oldest = -1;
    uint64_t files = 0, bytes = 0;
    time_t oldest_time = 0;

    if (count < 0)
        return false;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        struct stat file;

        if (strncmp(name, cache->host_boot, strlen(cache->host_boot)) != 0) {
            unlinkat(cache->dir, name, 0);
        } else if (fstatat(cache->dir, name, &file, AT_SYMLINK_NOFOLLOW) == 0) {
            files++;
            bytes += (uint64_t)file.st_blocks * S_BLKSIZE;
            if (oldest < 0 || file.st_atime < oldest_time) {
                oldest = i;
                oldest_time = file.st_atime;
            }
        }
    }

    bool evicted = (files >= MACHINE_CACHE_FILES_MAX || bytes > MACHINE_CACHE_BYTES_MAX) &&
                   unlinkat(cache->dir, entries[oldest]->d_name, 0) == 0;
    while (count)
        free(entries[--count]);
    free(entries);
    return evicted;
}

void machine_cache_make_room(const struct machine_cache *cache)
{
    machine_cache_remove(cache);
    while (evict_one(cache))
        ;
}

int machine_cache_store(const struct machine_cache *cache, int file, struct error *err)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_NOW}, {.tv_sec = SEALED_TIME}};

    if (futimens(file, times) < 0 ||
        (linkat(AT_FDCWD, fd_path(file).text, cache->dir, name_of(cache).text, AT_SYMLINK_FOLLOW) <
             0 &&
         errno != EEXIST)) /* another run was first, and its snapshot is as good */
        return error_errno(err, "cannot add a file to the cache");
    return 0;
}
