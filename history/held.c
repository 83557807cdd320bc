#include "history/held.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/random.h>

#include "base/fd.h"
#include "base/hash.h"

/* A larger file is not merged, and is taken to be unchanged while its size and time are. */
#define TEXT_MAX (16 * MIB)
#define BINARY_MAX (128 * KIB)
#define GIT_INDEX_MAX (256 * MIB)
#define DRAFTS "drafts/"
#define NEWS "news-"
#define SNIFFED 8000 /* bytes in which git looks for a NUL */

static int result_of(long returned)
{
    return returned < 0 ? -errno : (int)returned;
}

static int open_directory(int parent, const char *name)
{
    return result_of(openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

int held_open(struct held *store, int top)
{
    *store = (struct held){top, open_directory(top, "new"), -1};
    if (store->new == -ENOENT) {
        mkdirat(top, "drafts", S_IRWXU);
        mkdirat(top, "base", S_IRWXU);
        mkdirat(top, "new", S_IRWXU);
        store->new = open_directory(top, "new");
    }
    store->bases = store->new < 0 ? store->new : open_directory(top, "base");
    return MIN(store->bases, 0);
}

void held_close(struct held *store)
{
    fd_close(&store->top);
    fd_close(&store->new);
    fd_close(&store->bases);
}

bool held_has_entries(int directory)
{
    AUTO_CLOSE int fd = open_directory(directory, ".");
    char entries[2 * sizeof(struct dirent64)] __attribute__((aligned(8)));
    const size_t dots_size = 2 * roundup(offsetof(struct dirent64, d_name) + sizeof(".."), 8);

    return getdents64(fd, entries, sizeof(entries)) > (ssize_t)dots_size;
}

mode_t held_mode(mode_t mode)
{
    mode = (mode & (S_IFMT | S_ISVTX | ACCESSPERMS)) | S_IRUSR | (S_ISDIR(mode) ? S_IXUSR : 0);
    return mode == HELD_SCAFFOLD ? mode & ~(mode_t)S_ISVTX : mode;
}

static uint64_t random_number(void)
{
    uint64_t number;

    if (getrandom(&number, sizeof(number), 0) != sizeof(number))
        abort();
    return number;
}

struct held_name held_draft_name(void)
{
    struct held_name name;

    snprintf(name.text, sizeof(name.text), DRAFTS "%016" PRIx64, random_number());
    return name;
}

/* Not the process ID, which two PID namespaces may share. */
static uint64_t own_signature(void)
{
    static uint64_t signature;

    return signature = signature ?: random_number();
}

void held_announce(const struct held *store, uint64_t directory)
{
    AUTO_FREE char *name =
        must_format(DRAFTS NEWS "%" PRIx64 "-%" PRIx64, own_signature(), directory);

    mknodat(store->top, name, S_IFREG, 0);
    unlinkat(store->top, name, 0);
}

int held_watch_news(const struct held *store, int inotify)
{
    AUTO_FREE char *drafts = must_format("%s/" DRAFTS, fd_path(store->top).text);

    return inotify_add_watch(inotify, drafts, IN_DELETE);
}

bool held_read_news(const char *name, uint64_t *directory)
{
    char *end;

    if (strncmp(name, NEWS, strlen(NEWS)) != 0 ||
        strtoull(name + strlen(NEWS), &end, 16) == own_signature() || *end != '-')
        return false;
    *directory = strtoull(end + 1, NULL, 16);
    return true;
}

static int open_regular(int directory, const char *name)
{
    AUTO_CLOSE int fd =
        result_of(openat(directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    struct stat file;

    if (fd >= 0 && (fstat(fd, &file) < 0 || !S_ISREG(file.st_mode)))
        return -ENXIO;
    return fd < 0 ? fd : fd_take(&fd);
}

static int create(int directory, const char *name)
{
    return result_of(
        openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
}

static int copy_content(int from, int to, uint64_t size)
{
    int64_t copied = history_copy_range(from, to, 0, size);

    if (copied < 0)
        return (int)copied;
    return (uint64_t)copied == size ? 0 : result_of(ftruncate(to, (off_t)size));
}

static int copy_regular(int from, const char *from_name, int to, const char *to_name,
                        bool with_content)
{
    AUTO_CLOSE int source = open_regular(from, from_name);
    struct stat file;

    if (source < 0 || fstat(source, &file) < 0)
        return source < 0 ? source : -errno;

    AUTO_CLOSE int copy = create(to, to_name);
    if (copy < 0)
        return copy;

    int result = with_content ? copy_content(source, copy, (uint64_t)file.st_size) : 0;
    if (result == 0)
        result = result_of(fchmod(copy, held_mode(file.st_mode) & ALLPERMS)
                               ?: futimens(copy, (struct timespec[]){file.st_atim, file.st_mtim}));
    if (result < 0)
        unlinkat(to, to_name, 0);
    return result;
}

int held_copy(int from, const char *from_name, int to, const char *to_name, bool with_content)
{
    char target[PATH_MAX] = "";
    struct stat file;

    if (fstatat(from, from_name, &file, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    if (S_ISREG(file.st_mode))
        return copy_regular(from, from_name, to, to_name, with_content);
    if (S_ISFIFO(file.st_mode) || S_ISSOCK(file.st_mode))
        return result_of(mknodat(to, to_name, held_mode(file.st_mode), 0));
    if (!S_ISLNK(file.st_mode))
        return -EPERM;
    if (readlinkat(from, from_name, target, sizeof(target) - 1) < 0)
        return -errno;
    return result_of(symlinkat(target, to, to_name));
}

/* A guest that finds two paths with one hash spoils only its own view: the record has the path. */
uint64_t held_hash_of(const char *path)
{
    return hash_bytes(HASH_START, path, strlen(path));
}

struct held_name held_base_name(const char *path)
{
    struct held_name name;

    snprintf(name.text, sizeof(name.text), "%016" PRIx64, held_hash_of(path));
    return name;
}

bool held_has_base(const struct held *store, const char *path)
{
    return !fstatat(store->bases, held_base_name(path).text, &(struct stat){0},
                    AT_SYMLINK_NOFOLLOW);
}

int held_read_base(const struct held *store, const char *name, struct held_base *base,
                   char path[PATH_MAX])
{
    AUTO_CLOSE int fd = open_regular(store->bases, name);

    if (fd < 0)
        return fd;

    off_t end = lseek(fd, 0, SEEK_END) - (off_t)sizeof(*base);
    if (pread(fd, base, sizeof(*base), end) != sizeof(*base) ||
        memcmp(base->magic, HELD_MAGIC, sizeof(base->magic)) != 0 || base->path_length >= PATH_MAX)
        return -EBADMSG;

    off_t size = end - base->path_length;
    if (size < 0 || (uint64_t)size != (base->flags & HELD_HAS_CONTENT ? base->stamp.size : 0) ||
        (path && pread(fd, path, base->path_length, size) != base->path_length))
        return -EBADMSG;
    if (path)
        path[base->path_length] = '\0';
    return fd_take(&fd);
}

static bool is_worth_keeping(int fd, uint64_t size)
{
    char start[SNIFFED] = "";

    if (size <= BINARY_MAX)
        return true;
    if (pread(fd, start, sizeof(start), 0) != sizeof(start))
        return false;
    if (memcmp(start, "DIRC", strlen("DIRC")) == 0)
        return size <= GIT_INDEX_MAX;
    return size <= TEXT_MAX && !memchr(start, '\0', sizeof(start));
}

/* What cannot be read can still be removed, as on a disk. */
static int keep_content(int record, struct held_base *base, int directory, const char *name)
{
    char target[PATH_MAX];

    base->flags &= ~(uint32_t)HELD_HAS_CONTENT;
    if (S_ISLNK(base->stamp.mode)) {
        ssize_t size = readlinkat(directory, name, target, sizeof(target));

        if (size < 0 || fd_write_all(record, target, (size_t)size) < 0)
            return -errno;
        base->stamp.size = (uint64_t)size;
        base->flags |= HELD_HAS_CONTENT;
    }

    AUTO_CLOSE int source = S_ISREG(base->stamp.mode) ? open_regular(directory, name) : -1;
    if (source < 0 || !is_worth_keeping(source, base->stamp.size))
        return 0;
    base->flags |= HELD_HAS_CONTENT;
    return copy_content(source, record, base->stamp.size);
}

/* `at` is the size of the content. */
static int write_trailer(int record, off_t at, const char *path, struct held_base base)
{
    char trailer[PATH_MAX + sizeof(base)];

    base.path_length = (uint32_t)strnlen(path, PATH_MAX - 1);
    memcpy(base.magic, HELD_MAGIC, sizeof(base.magic));
    memcpy(mempcpy(trailer, path, base.path_length), &base, sizeof(base));
    if (lseek(record, at, SEEK_SET) < 0 ||
        fd_write_all(record, trailer, base.path_length + sizeof(base)) < 0)
        return -errno;
    return 0;
}

static off_t content_size(const struct held_base *base)
{
    return base->flags & HELD_HAS_CONTENT ? (off_t)base->stamp.size : 0;
}

static int finish_record(const struct held *store, int record, struct held_name draft, int result,
                         const char *path, struct held_base base)
{
    result = result ?: write_trailer(record, content_size(&base), path, base);
    if (result == 0)
        result =
            result_of(renameat(store->top, draft.text, store->bases, held_base_name(path).text));
    if (result < 0)
        unlinkat(store->top, draft.text, 0);
    return result;
}

int held_write_base(const struct held *store, const char *path, struct held_base base,
                    int directory, const char *name)
{
    struct held_name draft = held_draft_name();
    AUTO_CLOSE int record = create(store->top, draft.text);
    int result = record < 0 ? record : keep_content(record, &base, directory, name);

    return finish_record(store, record, draft, result, path, base);
}

static void move_base(const struct held *store, const char *name, const char *from, const char *to)
{
    char path[PATH_MAX];
    struct held_base base;
    AUTO_CLOSE int old = held_read_base(store, name, &base, path);

    if (old < 0 || strncmp(path, from, strlen(from)) != 0 || path[strlen(from)] != '/')
        return;

    struct held_name draft = held_draft_name();
    AUTO_FREE char *moved = must_format("%s%s", to, path + strlen(from));
    AUTO_CLOSE int record = create(store->top, draft.text);
    int result = record < 0 ? record : copy_content(old, record, (uint64_t)content_size(&base));
    if (finish_record(store, record, draft, result, moved, base) == 0)
        unlinkat(store->bases, name, 0);
}

void held_move_bases(const struct held *store, const char *from, const char *to)
{
    int fd = open_directory(store->bases, ".");
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);

    if (!listing)
        return fd_close(&fd);
    for (const struct dirent *entry; (entry = readdir(listing));)
        move_base(store, entry->d_name, from, to);
    closedir(listing);
}

bool held_base_stands(const struct held_base *base, mode_t host_mode, uint64_t host_changed_ns)
{
    if (!S_ISDIR(base->stamp.mode))
        return !S_ISDIR(host_mode);
    return S_ISDIR(host_mode) && base->changed_ns == host_changed_ns;
}

int held_remove_base(const struct held *store, const char *path)
{
    return unlinkat(store->bases, held_base_name(path).text, 0) < 0 && errno != ENOENT ? -errno : 0;
}
