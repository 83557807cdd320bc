#include "core/review/weigh.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/paths.h"
#include "base/text.h"
#include "core/history/steps.h"
#include "core/review/repository.h"

#define CHUNK (64 * KIB)

const struct stamp *side_stamp(const struct path_change *change, enum side side)
{
    return side == SIDE_HOST   ? &change->host
           : side == SIDE_BASE ? &change->base.stamp
                               : &change->guest;
}

static int file_of(const char *bytes, ssize_t size)
{
    AUTO_CLOSE int fd = size < 0 ? -1 : memfd_create("side", MFD_CLOEXEC);

    return fd < 0 || pwrite(fd, bytes, (size_t)size, 0) != size ? -1 : fd_take(&fd);
}

int side_open(const struct changes *changes, const struct path_change *change, enum side side)
{
    char target[PATH_MAX];
    struct stat file;

    if (side == SIDE_BASE && !(change->base.flags & HELD_HAS_CONTENT))
        return -1;
    if (side == SIDE_BASE) {
        int record = held_read_base(&changes->store, held_base_name(change->path).text,
                                    &(struct held_base){0}, NULL);

        return MAX(record, -1);
    }
    if (side == SIDE_GUEST && change->text)
        return file_of(change->text, (ssize_t)strlen(change->text));

    AUTO_CLOSE int fd = changes_open_path(changes, side == SIDE_GUEST, change->path, O_PATH);
    if (fd < 0 || fstat(fd, &file) < 0)
        return -1;
    if (S_ISLNK(file.st_mode))
        return file_of(target, readlinkat(fd, "", target, sizeof(target)));
    errno = ENXIO;
    return S_ISREG(file.st_mode) ? open(fd_path(fd).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
}

static struct guard_content read_whole(const struct changes *changes,
                                       const struct path_change *change, enum side side)
{
    AUTO_CLOSE int fd = side_open(changes, change, side);
    struct guard_content content = {0};

    if (fd < 0 || guard_read(fd, &content) < 0)
        return (struct guard_content){must_alloc(1), 0};
    content.size = MIN(content.size, side_stamp(change, side)->size);
    content.bytes[content.size] = '\0';
    return content;
}

struct guard_content side_read(const struct changes *changes, const struct path_change *change,
                               enum side side)
{
    struct guard_content content = read_whole(changes, change, side);

    pool_adopt(changes->pool, content.bytes);
    return content;
}

static uint64_t next_data(int fd, uint64_t at)
{
    off_t found = lseek(fd, (off_t)at, SEEK_DATA);

    return found >= 0 ? (uint64_t)found : errno == ENXIO ? UINT64_MAX : at;
}

/* It passes over the holes that both have, which a guest can make as large as it likes. */
bool files_agree(int one, int other, uint64_t size)
{
    char ours[CHUNK], theirs[CHUNK];

    for (uint64_t at = 0; at < size;) {
        ssize_t piece = (ssize_t)MIN(size - at, CHUNK);

        if (pread(one, ours, (size_t)piece, (off_t)at) != piece ||
            pread(other, theirs, (size_t)piece, (off_t)at) != piece ||
            memcmp(ours, theirs, (size_t)piece) != 0)
            return false;
        if ((at += (uint64_t)piece) < size)
            at = MIN(next_data(one, at), next_data(other, at));
    }
    return true;
}

/* Even `git status` rewrites the index. */
static bool indexes_agree(const struct changes *changes, const struct path_change *change,
                          enum side one, enum side other)
{
    struct guard_content ours = read_whole(changes, change, one);
    struct guard_content theirs = read_whole(changes, change, other);
    struct guard_path path;
    bool agree = guard_path_init(&path, &changes->root, change->path) == 0 &&
                 guard_indexes_agree(&path, ours, theirs);

    free(ours.bytes);
    free(theirs.bytes);
    return agree;
}

static mode_t type_of(const struct stamp *stamp)
{
    return S_ISDIR(stamp->mode) ? 0 : stamp->mode & S_IFMT;
}

bool sides_agree(const struct changes *changes, const struct path_change *change, enum side one,
                 enum side other)
{
    const struct stamp *ours = side_stamp(change, one), *theirs = side_stamp(change, other);

    if (type_of(ours) != type_of(theirs) || (!S_ISREG(ours->mode) && !S_ISLNK(ours->mode)))
        return type_of(ours) == type_of(theirs);
    if (one == SIDE_BASE && !(change->base.flags & HELD_HAS_CONTENT))
        return stamp_equals(ours, theirs);
    if (change->part == PART_INDEX && indexes_agree(changes, change, one, other))
        return true;
    if (ours->size != theirs->size)
        return false;

    AUTO_CLOSE int left = side_open(changes, change, one);
    AUTO_CLOSE int right = side_open(changes, change, other);
    return files_agree(left, right, ours->size);
}

/* Each permission that the guest has changed is as it wants it, and the others are the host's. */
static mode_t merge_modes(const struct path_change *change)
{
    mode_t guest = change->guest.mode, base = change->base.stamp.mode, host = change->host.mode;
    mode_t kept = S_IFMT | ACCESSPERMS | (S_ISDIR(guest) ? S_ISVTX : 0);

    if ((guest ^ host) & S_IFMT)
        return guest & kept;
    if ((guest ^ base) & S_IFMT) /* both have made it */
        return (S_ISDIR(guest) ? host : guest) & kept;

    mode_t changed = guest ^ held_mode(base);
    return ((host & ~changed) | (guest & changed)) & kept;
}

static bool keeps_hosts_mode(const struct path_change *change)
{
    return !((change->wanted ^ change->host.mode) &
             (S_IFMT | S_ISVTX * S_ISDIR(change->wanted) | ACCESSPERMS));
}

static enum weight weigh_directory(const struct path_change *change)
{
    if (S_ISDIR(change->host.mode))
        return keeps_hosts_mode(change) ? WEIGHT_NONE : WEIGHT_REAL;
    /* The host has removed it, and the guest has changed only what is in it. */
    return change->guest.mode == held_mode(change->base.stamp.mode) ? WEIGHT_MOOT : WEIGHT_REAL;
}

static enum weight weigh_removal(const struct changes *changes, const struct path_change *change,
                                 const struct stat *host)
{
    if (!change->base.stamp.mode)
        return host->st_mode && change->base.flags & HELD_SETTLED ? WEIGHT_SETTLED : WEIGHT_NONE;
    if (!host->st_mode || S_ISDIR(host->st_mode) != S_ISDIR(change->base.stamp.mode))
        return WEIGHT_NONE;
    return changes->record ||
                   held_base_stands(&change->base, host->st_mode, clock_ns_of(host->st_ctim))
               ? WEIGHT_REAL
               : WEIGHT_NONE;
}

static enum weight weigh_file(const struct changes *changes, struct path_change *change)
{
    bool has_hosts_content = sides_agree(changes, change, SIDE_GUEST, SIDE_HOST);

    if (has_hosts_content)
        change->host_changed = false;
    if (has_hosts_content && keeps_hosts_mode(change))
        return WEIGHT_NONE;
    if (!change->host_changed || change->guest.mode != held_mode(change->base.stamp.mode) ||
        !sides_agree(changes, change, SIDE_BASE, SIDE_GUEST))
        return WEIGHT_REAL;
    return change->base.flags & HELD_SETTLED ? WEIGHT_SETTLED : WEIGHT_NONE;
}

/* This spares reading it. A second change within a tick of the clock would not show. */
static bool is_untouched(const struct path_change *change, const struct stat *host)
{
    return stamp_equals(&change->base.stamp, &change->host) &&
           change->base.changed_ns == clock_ns_of(host->st_ctim) &&
           change->base.changed_ns + FILE_CLOCK_TICK_NS < change->based_ns;
}

static bool waits_for_user(const struct changes *changes, const struct path_change *change,
                           const struct guard_path *path)
{
    enum guard_kind kind = guard_kind_of(&changes->guard, path);

    if (!S_ISREG(change->guest.mode) || kind == GUARD_FREE || kind == GUARD_INDEX)
        return false;

    struct guard_content hosts = read_whole(changes, change, SIDE_HOST);
    struct guard_content guests = read_whole(changes, change, SIDE_GUEST);
    bool waits = guard_waits(kind, path, hosts, guests);
    free(hosts.bytes);
    free(guests.bytes);
    return waits;
}

/* In a live share, whose host has since finished or aborted that rebase. */
static bool is_of_ended_operation(const struct changes *changes, const struct path_change *change)
{
    const char *directory = dirname(pool_format(changes->pool, "%s", change->path));
    struct guard_path path;

    return !changes->record && guard_path_init(&path, &changes->root, directory) == 0 &&
           guard_is_operation(&path) && !changes_stat(changes, directory).st_mode;
}

void weigh_change(struct changes *changes, struct path_change *change)
{
    mode_t type = change->guest.mode & S_IFMT;
    struct guard_path path;

    change->is_git = path_git_length(change->path) || text_equals(paths_name(change->path), ".git");
    change->is_hidden = guard_path_init(&path, &changes->root, change->path) < 0 ||
                        guard_covers(&changes->guard, GUARD_HIDDEN, &path);
    if (is_of_ended_operation(changes, change)) {
        change->weight = WEIGHT_NONE;
        return;
    }
    if (type && !S_ISREG(type) && !S_ISDIR(type) && !S_ISLNK(type)) {
        change->weight = WEIGHT_MOOT;
        return;
    }
    if (change->is_hidden) { /* so nothing is told of the host's */
        change->wanted = change->guest.mode & (S_IFMT | ACCESSPERMS);
        change->weight = type ? WEIGHT_REAL : WEIGHT_MOOT;
        return;
    }

    struct stat host = changes_stat(changes, change->path);
    if (!host.st_mode && errno != ENOENT && errno != ENOTDIR && errno != ELOOP) {
        change->objection = pool_format(changes->pool, "the host's cannot be examined: %m");
        change->host = change->base.stamp;
        change->wanted = change->guest.mode & (S_IFMT | ACCESSPERMS);
        return;
    }

    bool is_admitted = repository_admits(changes, change, host.st_mode);
    change->host = (struct stamp){(uint64_t)host.st_size, host.st_mtim, .mode = host.st_mode};
    change->wanted = merge_modes(change);
    change->waits = waits_for_user(changes, change, &path);
    change->host_runs = change->waits || guard_holds(&changes->guard, &path, type ?: host.st_mode);
    change->host_changed =
        change->base.flags & HELD_UNREAD ||
        !(is_untouched(change, &host) || sides_agree(changes, change, SIDE_BASE, SIDE_HOST)) ||
        (S_ISDIR(host.st_mode) && !S_ISDIR(type) && !S_ISDIR(change->base.stamp.mode));
    change->is_outdated = change->host_changed;
    change->host_changed &= !S_ISDIR(type) || type_of(&change->host);
    if (S_ISDIR(type))
        change->weight = weigh_directory(change);
    else
        change->weight = type ? weigh_file(changes, change) : weigh_removal(changes, change, &host);
    if (change->weight == WEIGHT_REAL && !is_admitted)
        change->weight = WEIGHT_MOOT;
}
