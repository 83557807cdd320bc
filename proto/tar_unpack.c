/*
 * Reads archives from a peer that may lie. No path of theirs is ever resolved to write: an entry
 * must lie directly in a directory that is still open, and is made there by its last component.
 */
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "proto/tar.h"
#include "proto/tar_format.h"

#define RECORDS_MAX (4 * PATH_MAX)

struct entry {
    char type; /* 0 at the end of the archive */
    char path[PATH_MAX], target[PATH_MAX];
    mode_t mode;
    uint64_t size;
    time_t mtime;
};

struct unpacker {
    int input;
    char *destination; /* what errors call TAR_TOP */
    int top;           /* its descriptor, if it is a directory */
    struct entry next;
    size_t start, end;
    char buffer[TAR_BUFFER_SIZE];
};

static int malformed(struct error *err)
{
    return error_set(err, "the archive is malformed");
}

static int fail(const struct unpacker *unpacker, const char *path, struct error *err)
{
    return error_errno(err, "cannot write %s%s", unpacker->destination, path + strlen(TAR_TOP));
}

/* Takes `size` bytes of input, for `memory` or for the file `fd`, or for neither. */
static int take(struct unpacker *unpacker, uint64_t size, void *memory, int fd, struct error *err)
{
    for (uint64_t done = 0, part; done < size; done += part, unpacker->start += part) {
        if (unpacker->start == unpacker->end) {
            ssize_t got = TEMP_FAILURE_RETRY(
                read(unpacker->input, unpacker->buffer, sizeof(unpacker->buffer)));

            if (got <= 0)
                return error_code(err, got ? errno : EPIPE, "the archive was cut short");
            unpacker->start = 0;
            unpacker->end = (size_t)got;
        }
        part = MIN(size - done, unpacker->end - unpacker->start);
        if (memory)
            memcpy((char *)memory + done, unpacker->buffer + unpacker->start, part);
        if (fd >= 0 && fd_write_all(fd, unpacker->buffer + unpacker->start, part) < 0)
            return fail(unpacker, unpacker->next.path, err);
    }
    return 0;
}

static int take_padded(struct unpacker *unpacker, uint64_t size, void *memory, int fd,
                       struct error *err)
{
    return take(unpacker, size, memory, fd, err)
               ?: take(unpacker, tar_padding(size), NULL, -1, err);
}

static uint64_t octal(const char *field, size_t size)
{
    uint64_t number = 0;

    for (size_t i = 0; i < size && field[i] >= '0' && field[i] <= '7'; i++)
        number = number * 8 + (uint64_t)(field[i] - '0');
    return number;
}

static int read_header(struct unpacker *unpacker, struct error *err)
{
    static const struct tar_header end;
    struct entry *entry = &unpacker->next;
    struct tar_header header;

    if (take(unpacker, sizeof(header), &header, -1, err) < 0)
        return -1;
    if (memcmp(&header, &end, sizeof(end)) != 0 &&
        (!header.type || octal(header.checksum, sizeof(header.checksum)) != tar_checksum(header)))
        return malformed(err);
    entry->type = header.type;
    snprintf(entry->path, sizeof(entry->path), "%.*s", (int)sizeof(header.name), header.name);
    snprintf(entry->target, sizeof(entry->target), "%.*s", (int)sizeof(header.target),
             header.target);
    entry->mode = octal(header.mode, sizeof(header.mode)) & ACCESSPERMS;
    entry->size = octal(header.size, sizeof(header.size));
    entry->mtime = (time_t)octal(header.mtime, sizeof(header.mtime));
    return 0;
}

static int apply_record(struct entry *entry, char *key, struct error *err)
{
    char *value = strchr(key, '=');

    if (!value)
        return malformed(err);
    *value++ = '\0';

    char *text = !strcmp(key, "path")       ? entry->path
                 : !strcmp(key, "linkpath") ? entry->target
                                            : NULL;
    if (text && snprintf(text, PATH_MAX, "%s", value) >= PATH_MAX)
        return error_code(err, ENAMETOOLONG, "%.64s", value);
    if (strcmp(key, "size") == 0)
        entry->size = strtoull(value, NULL, 10);
    if (strcmp(key, "mtime") == 0)
        entry->mtime = strtoll(value, NULL, 10);
    return 0;
}

/* Reads the records that the header in hand announces, and the header that they amend. */
static int read_records(struct unpacker *unpacker, struct error *err)
{
    size_t size = unpacker->next.size;

    if (size > RECORDS_MAX)
        return malformed(err);
    AUTO_FREE char *records = must_alloc(size + 1);
    if (take_padded(unpacker, size, records, -1, err) < 0 || read_header(unpacker, err) < 0)
        return -1;

    for (size_t at = 0, length; at < size; at += length) {
        char *space;

        length = strtoul(records + at, &space, 10);
        if (length > size - at || *space != ' ' || space + 1 >= records + at + length)
            return malformed(err);
        records[at + length - 1] = '\0';
        if (apply_record(&unpacker->next, space + 1, err) < 0)
            return -1;
    }
    return 0;
}

static int read_entry(struct unpacker *unpacker, struct error *err)
{
    struct entry *entry = &unpacker->next;

    if (read_header(unpacker, err) < 0 ||
        (entry->type == TAR_PAX_TYPE && read_records(unpacker, err) < 0))
        return -1;
    char *slash = strrchr(entry->path, '/');
    if (slash && !slash[1])
        *slash = '\0';
    return 0;
}

/* The one place where the peer's path is resolved, and only to find a file below the top. */
static int link_earlier(const struct unpacker *unpacker, int dir, const char *name)
{
    const char *target = unpacker->next.target, *slash = strrchr(target, '/');
    AUTO_FREE char *parent = must_format("%.*s", slash ? (int)(slash - target) : 0, target);
    struct open_how how = {
        .flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
        .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS,
    };
    AUTO_CLOSE int from = (int)syscall(SYS_openat2, unpacker->top, parent, &how, sizeof(how));

    return from < 0 || !slash ? -1 : linkat(from, slash + 1, dir, name, 0);
}

static int make_draft(struct unpacker *unpacker, int dir, const char *draft, struct error *err)
{
    const struct entry *entry = &unpacker->next;
    AUTO_CLOSE int fd = -1;
    int result;

    switch (entry->type) {
    case REGTYPE:
        result = fd = openat(dir, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, entry->mode);
        if (fd >= 0 && take_padded(unpacker, entry->size, NULL, fd, err) < 0)
            return -1;
        break;
    case SYMTYPE:
        result = symlinkat(entry->target, dir, draft);
        break;
    case FIFOTYPE:
        result = mkfifoat(dir, draft, entry->mode);
        break;
    case LNKTYPE: /* keeps its time: the file may have other names, outside the destination */
        return link_earlier(unpacker, dir, draft) < 0 ? fail(unpacker, entry->path, err) : 0;
    default:
        return error_set(err, "%s%s would be a device, which is not copied", unpacker->destination,
                         entry->path + strlen(TAR_TOP));
    }
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = entry->mtime}};
    if (result < 0 || utimensat(dir, draft, times, AT_SYMLINK_NOFOLLOW) < 0)
        return fail(unpacker, entry->path, err);
    return 0;
}

static int unpack_file(struct unpacker *unpacker, int dir, const char *name, struct error *err)
{
    AUTO_FREE char *draft = must_format(".agentvm-copy-%d", gettid());
    int result = make_draft(unpacker, dir, draft, err);

    if (result == 0 && renameat(dir, draft, dir, name) < 0)
        result = fail(unpacker, unpacker->next.path, err);
    if (result < 0 || unpacker->next.type == LNKTYPE) /* a rename onto the same file does nothing */
        unlinkat(dir, draft, 0);
    return result ?: read_entry(unpacker, err);
}

/* The name of `entry` within the directory `path`, or NULL if it is not directly in there. */
static const char *name_within(const char *path, const struct entry *entry)
{
    const char *name = entry->path + strlen(path);

    if (!entry->type || strncmp(entry->path, path, strlen(path)) != 0 || *name++ != '/')
        return NULL;
    return !*name || strchr(name, '/') || !strcmp(name, ".") || !strcmp(name, "..") ? NULL : name;
}

/* Unpacks the next entry, with all that is below it, as `name`. One that exists keeps its mode. */
static int unpack(struct unpacker *unpacker, int dir, const char *name, unsigned depth,
                  struct error *err)
{
    if (unpacker->next.type != DIRTYPE)
        return unpack_file(unpacker, dir, name, err);
    if (depth == TAR_DEPTH_MAX)
        return error_set(err, "directories nest deeper than the limit of %d", TAR_DEPTH_MAX);

    AUTO_FREE char *path = must_format("%s", unpacker->next.path);
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = unpacker->next.mtime}};
    mode_t lent = S_IRWXU & ~unpacker->next.mode; /* to ourselves, until it is filled */
    bool made = mkdirat(dir, name, unpacker->next.mode | lent) == 0;
    AUTO_CLOSE int fd = made || errno == EEXIST
                            ? openat(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
                            : -1;
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return fail(unpacker, path, err);
    if (depth == 0)
        unpacker->top = fd;
    int result = read_entry(unpacker, err);
    while (result == 0 && (name = name_within(path, &unpacker->next)))
        result = unpack(unpacker, fd, name, depth + 1, err);
    if (result == 0 && made &&
        (futimens(fd, times) < 0 || (lent && fchmod(fd, status.st_mode & ~lent) < 0)))
        return fail(unpacker, path, err);
    return result;
}

static char *choose_destination(const char *path, const char *name, bool follow, struct error *err)
{
    AUTO_FREE char *resolved = follow ? realpath(path, NULL) : NULL;
    struct stat status = {0};

    lstat(resolved ?: path, &status);
    if (S_ISLNK(status.st_mode)) {
        error_set(err, "%s is a symbolic link; name what it points to", path);
        return NULL;
    }
    if (!S_ISDIR(status.st_mode))
        return must_format("%s", resolved ?: path);
    return must_format("%s/%s", resolved ?: path,
                       strcmp(name, "..") != 0 && !strchr(name, '/') ? name : ".");
}

int tar_unpack(int input, const char *path, const char *name, bool follow, struct error *err)
{
    AUTO_FREE struct unpacker *unpacker = must_alloc(sizeof(*unpacker));
    AUTO_FREE char *destination = choose_destination(path, name, follow, err);

    unpacker->input = input;
    unpacker->destination = destination;
    unpacker->top = -1;
    if (!destination || read_entry(unpacker, err) < 0)
        return -1;
    if (strcmp(unpacker->next.path, TAR_TOP) != 0)
        return malformed(err);
    if (unpacker->next.type != DIRTYPE && *destination &&
        destination[strlen(destination) - 1] == '/')
        return error_set(err, "there is no directory %s", destination);

    AUTO_FREE char *parent = must_format("%s", destination), *last = must_format("%s", destination);
    AUTO_CLOSE int dir = *destination ? open(dirname(parent), O_PATH | O_DIRECTORY | O_CLOEXEC)
                                      : (errno = ENOENT, -1);
    if (dir < 0)
        return fail(unpacker, TAR_TOP, err);
    if (unpack(unpacker, dir, basename(last), 0, err) < 0)
        return -1;
    if (unpacker->next.type)
        return error_set(err, "refused '%.200s', which is not a part of what was asked for",
                         unpacker->next.path);
    return take(unpacker, TAR_BLOCK, NULL, -1, err);
}
