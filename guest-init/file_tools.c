#include "guest-init/file_tools.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "guest-init/root.h"

/* A pipe or a device might never end, or never open. */
static int open_regular(const char *path, int flags, struct error *err)
{
    AUTO_CLOSE int fd = open(path, flags | O_NONBLOCK | O_NOCTTY, 0666);
    struct stat file;

    if (fd < 0 || fstat(fd, &file) < 0)
        return error_errno(err, "cannot open %s", path);
    if (!S_ISREG(file.st_mode))
        return error_set(err, "%s is not a regular file", path);
    return fd_take(&fd);
}

static int copy(int from, int to, uint64_t limit)
{
    static char bytes[64 * KIB];
    ssize_t got = 0;

    for (; limit && (got = read(from, bytes, MIN(limit, sizeof(bytes)))) > 0; limit -= (size_t)got)
        if (fd_write_all(to, bytes, (size_t)got) < 0)
            return -1;
    return got < 0 ? -1 : 0;
}

static int read_part(char **argv, struct error *err)
{
    uint64_t offset, limit;

    if (text_to_number(argv[2], 0, INT64_MAX, &offset, err) < 0 ||
        text_to_number(argv[3], 0, INT64_MAX, &limit, err) < 0)
        return -1;

    AUTO_CLOSE int fd = open_regular(argv[1], O_RDONLY, err);
    if (fd < 0)
        return -1;
    if ((offset && lseek(fd, (off_t)offset, SEEK_SET) < 0) || copy(fd, STDOUT_FILENO, limit) < 0)
        return error_errno(err, "cannot read %s", argv[1]);
    return 0;
}

static int write_whole(const char *path, struct error *err)
{
    AUTO_FREE char *parent = must_format("%s", path);

    if (root_make_dir(AT_FDCWD, dirname(parent), err) < 0)
        return -1;

    AUTO_CLOSE int fd = open_regular(path, O_WRONLY | O_CREAT | O_TRUNC, err);
    if (fd < 0)
        return -1;
    if (copy(STDIN_FILENO, fd, UINT64_MAX) < 0 || close(fd_take(&fd)) < 0)
        return error_errno(err, "cannot write %s", path);
    return 0;
}

int tool_read(int argc, char **argv)
{
    struct error err;

    return argc != 4 ? TOOL_USAGE : tool_conclude(read_part(argv, &err), &err);
}

int tool_write(int argc, char **argv)
{
    struct error err;

    return argc != 2 ? TOOL_USAGE : tool_conclude(write_whole(argv[1], &err), &err);
}
