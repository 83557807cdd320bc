/* Writes archives. The tree may change meanwhile: nothing is followed, and what vanishes is left
 * out. */
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <search.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/fd.h"
#include "proto/tar.h"
#include "proto/tar_format.h"

#define XATTR_KEY "SCHILY.xattr."

struct packer {
    int output;
    const char *top; /* what errors call TAR_TOP */
    bool xattrs;
    tar_locator *locate; /* or NULL */
    void *linked;        /* a tsearch(3) tree of struct linked */
    size_t used;
    char buffer[TAR_BUFFER_SIZE];
};

/* The first name seen of a file that has several. */
struct linked {
    struct {
        dev_t device;
        ino_t inode;
    } identity;
    char path[];
};

struct member {
    const char *path, *target;
    char type;
    struct stat status;
    char *records; /* pax's */
    size_t records_size;
};

static int flush(struct packer *packer, struct error *err)
{
    if (fd_write_all(packer->output, packer->buffer, packer->used) < 0)
        return error_errno(err, "cannot write the archive");
    packer->used = 0;
    return 0;
}

/* `data` is NULL for zeros. */
static int put(struct packer *packer, const void *data, size_t size, struct error *err)
{
    for (size_t done = 0, part; done < size; done += part) {
        if (packer->used == sizeof(packer->buffer) && flush(packer, err) < 0)
            return -1;
        part = MIN(size - done, sizeof(packer->buffer) - packer->used);
        if (data)
            memcpy(packer->buffer + packer->used, (const char *)data + done, part);
        else
            memset(packer->buffer + packer->used, 0, part);
        packer->used += part;
    }
    return 0;
}

static int put_padded(struct packer *packer, const void *data, size_t size, struct error *err)
{
    return put(packer, data, size, err) ?: put(packer, NULL, tar_padding(size), err);
}

static int fail(const struct packer *packer, const char *path, struct error *err)
{
    return error_errno(err, "cannot read %s%s", packer->top, path + strlen(TAR_TOP));
}

static void add_record(struct member *entry, const char *key, const void *value, size_t size)
{
    size_t rest = strlen(key) + size + strlen(" =\n"), length = rest;

    while (length != rest + (size_t)snprintf(NULL, 0, "%zu", length)) /* it counts its own digits */
        length++;
    entry->records = must_realloc(entry->records, entry->records_size + length);

    char *at = entry->records + entry->records_size;
    at += snprintf(at, length, "%zu %s=", length, key);
    *(char *)mempcpy(at, value, size) = '\n';
    entry->records_size += length;
}

static void set_text(struct member *entry, char *field, size_t size, const char *key,
                     const char *text)
{
    memcpy(field, text, strnlen(text, size));
    if (strlen(text) > size)
        add_record(entry, key, text, strlen(text));
}

static void set_octal(char *field, size_t size, uint64_t number)
{
    for (size_t i = size - 1; i-- > 0; number /= 8)
        field[i] = (char)('0' + number % 8);
}

static void set_number(struct member *entry, char *field, size_t size, const char *key,
                       int64_t number)
{
    char text[sizeof("-9223372036854775808")];
    bool fits = (uint64_t)number >> 3 * (size - 1) == 0;

    set_octal(field, size, fits ? (uint64_t)number : 0);
    if (!fits)
        add_record(entry, key, text, (size_t)snprintf(text, sizeof(text), "%" PRId64, number));
}

static int put_block(struct packer *packer, struct tar_header *header, struct error *err)
{
    memcpy(header->magic, TMAGIC, TMAGLEN);
    memcpy(header->version, TVERSION, TVERSLEN);
    set_octal(header->checksum, sizeof(header->checksum), tar_checksum(*header));
    return put(packer, header, sizeof(*header), err);
}

/* Frees the entry's records. */
static int put_header(struct packer *packer, struct member *entry, struct error *err)
{
    const struct stat *status = &entry->status;
    struct tar_header header = {.type = entry->type}, pax = {.name = "pax", .type = TAR_PAX_TYPE};

    set_text(entry, header.name, sizeof(header.name), "path", entry->path);
    set_text(entry, header.target, sizeof(header.target), "linkpath", entry->target ?: "");
    set_number(entry, header.uid, sizeof(header.uid), "uid", status->st_uid);
    set_number(entry, header.gid, sizeof(header.gid), "gid", status->st_gid);
    set_number(entry, header.size, sizeof(header.size), "size",
               entry->type == REGTYPE ? status->st_size : 0);
    set_number(entry, header.mtime, sizeof(header.mtime), "mtime", status->st_mtime);
    set_octal(header.mode, sizeof(header.mode), status->st_mode & ALLPERMS);
    set_octal(header.major, sizeof(header.major), major(status->st_rdev));
    set_octal(header.minor, sizeof(header.minor), minor(status->st_rdev));

    AUTO_FREE char *records = entry->records;
    set_octal(pax.size, sizeof(pax.size), entry->records_size);
    if (records && (put_block(packer, &pax, err) < 0 ||
                    put_padded(packer, records, entry->records_size, err) < 0))
        return -1;
    return put_block(packer, &header, err);
}

static void add_xattrs(struct member *entry, int fd)
{
    char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
    ssize_t length = flistxattr(fd, names, sizeof(names));

    for (ssize_t at = 0; at < length; at += (ssize_t)strlen(names + at) + 1) {
        AUTO_FREE char *key = must_format(XATTR_KEY "%s", names + at);
        ssize_t size = fgetxattr(fd, names + at, value, sizeof(value));

        if (size >= 0 && !strchr(key, '='))
            add_record(entry, key, value, (size_t)size);
    }
}

static int compare_linked(const void *a, const void *b)
{
    return memcmp(a, b, offsetof(struct linked, path));
}

/* The name under which this file is in the archive already, if it is. */
static const char *earlier_name(struct packer *packer, const struct member *entry)
{
    size_t size = strlen(entry->path) + 1;
    struct linked *linked = must_alloc(sizeof(*linked) + size);

    linked->identity.device = entry->status.st_dev;
    linked->identity.inode = entry->status.st_ino;
    memcpy(linked->path, entry->path, size);

    struct linked **found = tsearch(linked, &packer->linked, compare_linked);
    if (!found)
        abort();
    if (*found == linked)
        return NULL;
    free(linked);
    return (*found)->path;
}

/* The header has promised a size, so a file that shrinks meanwhile is filled up with zeros. */
static int put_content(struct packer *packer, const struct member *entry, int fd, struct error *err)
{
    size_t left = (size_t)entry->status.st_size;

    for (ssize_t got = 1; left && got; left -= (size_t)got, packer->used += (size_t)got) {
        if (packer->used == sizeof(packer->buffer) && flush(packer, err) < 0)
            return -1;
        got = read(fd, packer->buffer + packer->used,
                   MIN(left, sizeof(packer->buffer) - packer->used));
        if (got < 0 && errno == ENOENT) /* too late to leave it out */
            break;
        if (got < 0)
            return fail(packer, entry->path, err);
    }
    return put(packer, NULL, left + tar_padding((uint64_t)entry->status.st_size), err);
}

static int pack(struct packer *packer, int dir, const char *name, const char *path, unsigned depth,
                struct error *err);

static int put_child(struct packer *packer, int dir, const char *name, const char *path,
                     unsigned depth, struct error *err)
{
    if (!packer->locate)
        return pack(packer, dir, name, path, depth, err);

    AUTO_CLOSE int source = packer->locate(dir, name, path + strlen(TAR_TOP));
    return source < 0 ? 0 : pack(packer, source, name, path, depth, err);
}

static int put_children(struct packer *packer, int dir, const char *path, unsigned depth,
                        struct error *err)
{
    AUTO_FREE struct dirent **items = NULL;
    int result = 0;

    if (depth == TAR_DEPTH_MAX)
        return error_set(err, "%s nests deeper than the limit of %d directories",
                         *packer->top ? packer->top : "/", TAR_DEPTH_MAX);
    int count = scandirat(dir, ".", &items, NULL, alphasort);
    if (count < 0)
        return fail(packer, path, err);
    for (int i = 0; i < count; i++) {
        const char *name = items[i]->d_name;
        AUTO_FREE char *child = must_format("%s/%s", path, name);

        if (result == 0 && strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
            result = put_child(packer, dir, name, child, depth + 1, err);
        if (result < 0 && err->code == ENOENT)
            result = 0;
        free(items[i]);
    }
    return result;
}

static char type_of(mode_t mode)
{
    static const char types[DT_WHT + 2] = {
        [DT_REG] = REGTYPE, [DT_DIR] = DIRTYPE, [DT_LNK] = SYMTYPE,
        [DT_CHR] = CHRTYPE, [DT_BLK] = BLKTYPE, [DT_FIFO] = FIFOTYPE,
    };

    return types[IFTODT(mode)];
}

static int pack(struct packer *packer, int dir, const char *name, const char *path, unsigned depth,
                struct error *err)
{
    struct member entry = {.path = path};
    AUTO_FREE char *target = NULL;
    AUTO_CLOSE int fd = -1;

    if (fstatat(dir, name, &entry.status, AT_SYMLINK_NOFOLLOW) < 0)
        return fail(packer, path, err);
    entry.type = type_of(entry.status.st_mode);
    if (!entry.type) /* a socket */
        return depth ? 0 : error_set(err, "%s is a socket", packer->top);
    if (entry.type == SYMTYPE) {
        entry.target = target = must_alloc(PATH_MAX);
        if (readlinkat(dir, name, target, PATH_MAX - 1) < 0)
            return fail(packer, path, err);
    } else if (entry.type == REGTYPE || entry.type == DIRTYPE) {
        fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        if (fd < 0)
            return fail(packer, path, err);
    }
    if (entry.type == REGTYPE && entry.status.st_nlink > 1 &&
        (entry.target = earlier_name(packer, &entry)))
        entry.type = LNKTYPE;
    else if (packer->xattrs && fd >= 0)
        add_xattrs(&entry, fd);

    if (put_header(packer, &entry, err) < 0)
        return -1;
    if (entry.type == DIRTYPE)
        return put_children(packer, fd, path, depth, err);
    return entry.type == REGTYPE ? put_content(packer, &entry, fd, err) : 0;
}

static int pack_top(struct packer *packer, int dir, const char *name, struct error *err)
{
    int result = pack(packer, dir, name, TAR_TOP, 0, err);

    tdestroy(packer->linked, free);
    return result ?: put(packer, NULL, 2 * (size_t)TAR_BLOCK, err) ?: flush(packer, err);
}

int tar_pack(const char *path, bool follow, int output, struct error *err)
{
    AUTO_FREE struct packer *packer = must_alloc(sizeof(*packer));
    AUTO_FREE char *resolved = follow ? realpath(path, NULL) : NULL;
    struct stat status;

    if (!follow && lstat(path, &status) == 0 && S_ISLNK(status.st_mode))
        return error_set(err, "%s is a symbolic link; name what it points to", path);
    packer->output = output;
    packer->top = path;
    return pack_top(packer, AT_FDCWD, resolved ?: path, err);
}

int tar_pack_root(int root, tar_locator *locate, const char *extra_name, const char *text,
                  int output, struct error *err)
{
    AUTO_FREE struct packer *packer = must_alloc(sizeof(*packer));
    struct member extra = {
        .path = extra_name,
        .type = REGTYPE,
        .status = {.st_mode = 0644, .st_size = (off_t)strlen(text)},
    };

    packer->output = output;
    packer->top = "";
    packer->xattrs = true;
    packer->locate = locate;
    if (put_header(packer, &extra, err) < 0 || put_padded(packer, text, strlen(text), err) < 0)
        return -1;
    return pack_top(packer, root, ".", err);
}
