/* Paths in a share, and looking at what they name. */
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "guard/private.h"

int guard_path_append(struct guard_path *path, const char *name)
{
    size_t length = path->text[1] ? strlen(path->text) : 0;
    size_t added = strlen(name);

    if (length + 1 + added >= sizeof(path->text))
        return -ENAMETOOLONG;
    path->text[length] = '/';
    memcpy(path->text + length + 1, name, added + 1);
    return 0;
}

int guard_path_init(struct guard_path *path, const struct guard_root *root, const char *relative)
{
    path->root = root;
    if (!memccpy(path->text, root->host, '\0', sizeof(path->text)))
        return -ENAMETOOLONG;
    return *relative ? guard_path_append(path, relative) : 0;
}

size_t path_root_length(const struct guard_path *path)
{
    return path->root->host[1] ? strlen(path->root->host) : 0;
}

const char *guard_path_relative(const struct guard_path *path)
{
    const char *rest = path->text + path_root_length(path);

    return rest[0] && rest[1] ? rest + 1 : ".";
}

const char *guard_below(const char *path, const char *directory)
{
    size_t length = directory[1] ? strlen(directory) : 0;

    return !strncmp(path, directory, length) && path[length] == '/' ? path + length + 1 : NULL;
}

const char *path_name(const struct guard_path *path)
{
    return strrchr(path->text, '/') + 1;
}

void path_parent(const struct guard_path *path, struct guard_path *parent)
{
    size_t length = MAX((size_t)(path_name(path) - path->text) - 1, 1);

    parent->root = path->root;
    memmove(parent->text, path->text, length);
    parent->text[length] = '\0';
}

/* Not openat2: seccomp cannot see its flags, so the file server does not have it. */
int guard_path_open(const struct guard_path *path, int flags)
{
    char copy[PATH_MAX];
    char *rest = memccpy(copy, guard_path_relative(path), '\0', sizeof(copy)) ? copy : NULL;
    AUTO_CLOSE int fd = -1;

    while (rest) {
        const char *name = strsep(&rest, "/");
        int next = openat(fd < 0 ? path->root->fd : fd, name,
                          (rest ? O_PATH | O_DIRECTORY : flags) | O_NOFOLLOW | O_CLOEXEC);

        if (next < 0)
            return -errno;
        fd_close(&fd);
        fd = next;
    }
    return fd_take(&fd);
}

int path_stat(const struct guard_path *path, struct stat *file)
{
    return fstatat(path->root->fd, guard_path_relative(path), file, AT_SYMLINK_NOFOLLOW) ? -errno
                                                                                         : 0;
}

bool path_has(int base, const char *directory, const char *name)
{
    char path[PATH_MAX + NAME_MAX + 1];
    struct stat file;

    snprintf(path, sizeof(path), "%s/%s", directory, name);
    return fstatat(base, path, &file, AT_SYMLINK_NOFOLLOW) == 0 ||
           (errno != ENOENT && errno != ENOTDIR);
}

int guard_read(int fd, struct guard_content *content)
{
    struct stat file;

    if (fstat(fd, &file) < 0)
        return -errno;
    if (!S_ISREG(file.st_mode))
        return -ENXIO;
    if ((uint64_t)file.st_size > GUARD_CONTENT_MAX)
        return -EFBIG;

    char *bytes = must_alloc((size_t)file.st_size + 1);
    ssize_t size = pread(fd, bytes, (size_t)file.st_size, 0);
    if (size < 0) {
        free(bytes);
        return -EIO;
    }
    *content = (struct guard_content){bytes, (size_t)size};
    return 0;
}

int path_read(int directory, const char *name, int flags, struct guard_content *content)
{
    struct stat file;

    if (fstatat(directory, name, &file, flags & O_NOFOLLOW ? AT_SYMLINK_NOFOLLOW : 0) < 0)
        return -errno;
    if (!S_ISREG(file.st_mode))
        return -ENXIO;

    AUTO_CLOSE int fd = openat(directory, name, flags | O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 ? -errno : guard_read(fd, content);
}

char *path_join(const char *directory, const char *path)
{
    const char *home = getenv("HOME");

    if (home && !strncmp(path, "~/", 2))
        return must_format("%s%s", home, path + 1);
    return *path == '/' ? must_format("%s", path) : must_format("%s/%s", directory, path);
}

char *path_read_pointer(const char *directory, const char *name, const char *prefix)
{
    AUTO_FREE char *file = path_join(directory, name);
    struct guard_content content = {0};
    char *path = NULL;

    if (path_read(AT_FDCWD, file, 0, &content) < 0 || !content.bytes)
        return NULL;
    content.bytes[strcspn(content.bytes, "\r\n")] = '\0';
    if (!strncmp(content.bytes, prefix, strlen(prefix)))
        path = path_join(directory, content.bytes + strlen(prefix));
    free(content.bytes);
    return path;
}

DIR *listing_open(int directory, const char *name)
{
    int fd = openat(directory, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);

    if (!listing)
        fd_close(&fd);
    return listing;
}

int listing_next(DIR *listing, const char **name, mode_t *type)
{
    const struct dirent *entry;
    struct stat file;

    do {
        errno = 0;
        if (!(entry = readdir(listing)))
            return -errno;
    } while (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, ".."));

    *name = entry->d_name;
    *type = DTTOIF(entry->d_type);
    if (entry->d_type != DT_UNKNOWN)
        return 1;
    if (fstatat(dirfd(listing), *name, &file, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    *type = file.st_mode & S_IFMT;
    return 1;
}

int guard_refuse(const struct guard_path *path, const char *reason, ...)
{
    char text[512], line[PATH_MAX / 2];
    va_list arguments;

    va_start(arguments, reason);
    vsnprintf(text, sizeof(text), reason, arguments);
    va_end(arguments);
    snprintf(line, sizeof(line),
             "the git guard refused %.1024s: %s (--no-git-guard lifts the guard)", path->text,
             text);
    log_limited("%s", line);
    if (path->root->refused)
        path->root->refused(path->root, line);
    return -EPERM;
}
