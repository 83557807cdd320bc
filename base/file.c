#include "base/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "base/fd.h"

char *file_read(int dir, const char *path, size_t limit, size_t *size, struct error *err)
{
    AUTO_CLOSE int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    char *content = NULL;
    size_t used = 0;

    for (size_t room = 4 * KIB; fd >= 0; room *= 2) {
        content = must_realloc(content, room + 1);
        ssize_t got = fd_read_all(fd, content + used, room - used);
        if (got < 0)
            break;
        used += (size_t)got;
        if (used > limit) {
            error_set(err, "%s is larger than the limit of %zu bytes", path, limit);
            free(content);
            return NULL;
        }
        if (used < room) {
            content[used] = '\0';
            if (size)
                *size = used;
            return content;
        }
    }
    error_errno(err, "cannot read %s", path);
    free(content);
    return NULL;
}

char *file_read_text(int dir, const char *path, size_t limit, struct error *err)
{
    size_t size;
    char *text = file_read(dir, path, limit, &size, err);

    if (!text)
        return NULL;
    if (strlen(text) != size) {
        error_set(err, "%s holds zero bytes, as UTF-16 does: save it as UTF-8", path);
        free(text);
        return NULL;
    }

    char *out = text;
    for (const char *in = text + (strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0); *in; in++)
        if (*in != '\r' || in[1] != '\n')
            *out++ = *in == '\r' ? (char)'\n' : *in;
    *out = '\0';
    return text;
}

int file_replace(int dir, const char *name, const void *content, size_t size, struct error *err)
{
    AUTO_FREE char *draft = must_format(".%s.%d", name, gettid());
    AUTO_CLOSE int fd = openat(dir, draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    if (fd < 0 || fd_write_all(fd, content, size) < 0 || fsync(fd) < 0 ||
        renameat(dir, draft, dir, name) < 0 || fsync(dir) < 0) {
        error_errno(err, "cannot write %s", name);
        unlinkat(dir, draft, 0);
        return -1;
    }
    return 0;
}

int file_set(int dir, const char *path, const char *value)
{
    AUTO_CLOSE int fd = openat(dir, path, O_WRONLY | O_CLOEXEC);

    return fd < 0 ? -1 : fd_write_all(fd, value, strlen(value));
}

int file_copy_sparse(int from, int to, struct error *err)
{
    struct stat source;

    if (ioctl(to, FICLONE, from) == 0)
        return 0;
    if (fstat(from, &source) < 0 || ftruncate(to, source.st_size) < 0)
        return error_errno(err, "cannot size the copy");
    for (off_t at = 0; (at = lseek(from, at, SEEK_DATA)) >= 0;) {
        off_t end = lseek(from, at, SEEK_HOLE);

        if (end < 0 || lseek(to, at, SEEK_SET) < 0)
            return error_errno(err, "cannot seek");
        /* Not copy_file_range, which refuses to go from one filesystem to another. */
        while (at < end) {
            ssize_t copied = sendfile(to, from, &at, (size_t)(end - at));
            if (copied <= 0)
                return error_code(err, copied ? errno : ENODATA, "cannot copy");
        }
    }
    return errno == ENXIO ? 0 : error_errno(err, "cannot seek");
}

static int make_directories(const char *path, struct error *err)
{
    AUTO_FREE char *copy = must_format("%s", path);
    const char *parent = dirname(copy);
    int result = mkdir(path, S_IRWXU);

    if (result < 0 && errno == ENOENT && strcmp(parent, path) != 0) {
        if (make_directories(parent, err) < 0)
            return -1;
        result = mkdir(path, S_IRWXU);
    }
    return result < 0 && errno != EEXIST ? error_errno(err, "cannot make the directory %s", path)
                                         : 0;
}

int file_open_dir(const char *path, struct error *err)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd < 0 && errno == ENOENT && *path) {
        if (make_directories(path, err) < 0)
            return -1;
        fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }
    return fd < 0 ? error_errno(err, "cannot open the directory %s", path) : fd;
}

int file_list(struct pool *pool, int dir, const char *path, struct texts *names, struct error *err)
{
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandirat(dir, path, &entries, NULL, alphasort);

    for (int i = 0; i < count; i++) {
        const char *name = ((struct dirent *)pool_adopt(pool, entries[i]))->d_name;

        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
            APPEND(pool, names, name);
    }
    return count < 0 ? error_errno(err, "cannot read %s", path) : 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type;
    if (remove(path) == 0 || errno == ENOENT)
        return 0;

    /* Go's module cache, for one, has directories that their owner cannot write. */
    AUTO_FREE char *parent = must_format("%.*s", walk->base, path);
    return errno == EACCES && walk->level && chmod(parent, S_IRWXU) == 0 ? remove(path) : -1;
}

int file_remove_tree(const char *path, struct error *err)
{
    if (nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) < 0 && errno != ENOENT)
        return error_errno(err, "cannot remove %s", path);
    return 0;
}

/* Linux skips the lookup of an empty path only if AT_SYMLINK_NOFOLLOW, which is moot, is not set.
 */
int file_examine(int directory, const char *name, struct statx *file)
{
    return statx(directory, name, AT_NO_AUTOMOUNT | (*name ? AT_SYMLINK_NOFOLLOW : AT_EMPTY_PATH),
                 STATX_BASIC_STATS | STATX_BTIME, file);
}
