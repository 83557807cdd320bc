/* Makes a sandbox's own disk from a template. Those of the default size are built in. */
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/paths.h"
#include "image/helper.h"
#include "image/layout.h"
#include "image/limits.h"
#include "image/template.h"

static bool is_whole(const struct template_header *header, uint64_t size)
{
    if (size < sizeof(*header) || memcmp(header->magic, TEMPLATE_MAGIC, sizeof(header->magic)) != 0)
        return false;
    size -= sizeof(*header);
    for (size_t i = 0; i < TEMPLATE_RUNS_MAX; i++)
        if (__builtin_sub_overflow(size, header->runs[i].size, &size))
            return false;
    return size == 0;
}

static int write_runs(int fd, const struct template_header *header, struct error *err)
{
    const char *data = (const char *)(header + 1);

    for (size_t i = 0; i < TEMPLATE_RUNS_MAX && header->runs[i].size; i++) {
        if (lseek(fd, (off_t)header->runs[i].offset, SEEK_SET) < 0 ||
            fd_write_all(fd, data, header->runs[i].size) < 0)
            return error_errno(err, "cannot write the sandbox's disk");
        data += header->runs[i].size;
    }
    return 0;
}

/* A template that is damaged fails like one that is missing, with ENOENT, and is made again. */
static int apply(int fd, const char *directory, const char *name, struct error *err)
{
    AUTO_FREE char *path = must_format("%s/%s", directory, name);
    AUTO_CLOSE int template = open(path, O_RDONLY | O_CLOEXEC);
    off_t size = template <0 ? 0 : lseek(template, 0, SEEK_END);
    void *content =
        size > 0 ? mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, template, 0)
                 : MAP_FAILED;
    int result = content != MAP_FAILED && is_whole(content, (uint64_t)size)
                     ? write_runs(fd, content, err)
                     : error_code(err, ENOENT, "cannot use %s", path);

    if (content != MAP_FAILED)
        munmap(content, (size_t)size);
    return result;
}

int image_make_disk(int fd, uint64_t size, bool journal, struct error *err)
{
    if (size < IMAGE_DISK_MIN || size > IMAGE_DISK_MAX)
        return error_set(err, "--disk must be from %dM to %dG", (int)(IMAGE_DISK_MIN / MIB),
                         (int)(IMAGE_DISK_MAX / GIB));
    size -= size % MIB;
    if (ftruncate(fd, (off_t)size) < 0)
        return error_errno(err, "cannot size the sandbox's disk");

    AUTO_FREE char *name =
        must_format("%" PRIu64 ".%s", size, journal ? TEMPLATE_JOURNAL : TEMPLATE_PLAIN);
    AUTO_FREE char *built_in = store_path(STORE_BUILT_IN, TEMPLATE_DIRECTORY, err);
    if (built_in && apply(fd, built_in, name, err) == 0)
        return 0;
    AUTO_FREE char *cache =
        err->code == ENOENT ? paths_user(PATHS_CACHE, TEMPLATE_DIRECTORY, err) : NULL;
    if (cache && apply(fd, cache, name, err) == 0)
        return 0;
    if (!cache || err->code != ENOENT)
        return -1;
    json_auto_t *made =
        helper_run((const char *[]){"make-template", cache, name, NULL}, -1, true, err);
    return made ? apply(fd, cache, name, err) : -1;
}
