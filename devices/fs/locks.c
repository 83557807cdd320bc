/*
 * The guest's locks, held on the host (locks.h). A node's record locks are those of one open file
 * description, and so is its flock. They therefore meet every other lock on the same file, by
 * whatever path that was taken, and they end with this process.
 */
#include "devices/fs/locks.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"
#include "devices/fs/server.h"

#define REPORT_INTERVAL_NS NS_PER_S

/* From SQLite's "Database File Format" and "WAL-mode File Format", and its os_unix.c. */
#define SQLITE_MAGIC "SQLite format 3"
#define SQLITE_READ_VERSION_AT 19
#define SQLITE_WAL_VERSION 2
#define SQLITE_LOCKS_AT GIB
#define SQLITE_LOCKS_SIZE 512
#define SQLITE_INDEX_SUFFIX "-shm"
#define SQLITE_INDEX_LOCKS_AT 120
#define SQLITE_INDEX_LOCKS_SIZE 9 /* the last is held by all who have the index open */

static const struct fuse_file_lock whole_file = {.end = INT64_MAX, .type = F_WRLCK};

/* What the guest holds of one kind on one node. It exists only while that is something. */
struct lock_set {
    struct hash_link link; /* the key is the node's id */
    LIST_ENTRY(lock_set) entry;
    struct node *node;
    bool is_flock;
    int fd;
    unsigned count;
    struct fuse_file_lock *ranges; /* in order. A flock is one range, of the whole file */
};

static struct lock_set *find_set(struct fs *fs, const struct node *node, bool is_flock)
{
    for (struct hash_link *link = NULL; (link = hash_table_find(&fs->locks.sets, node->id, link));)
        if (container_of(link, struct lock_set, link)->is_flock == is_flock)
            return container_of(link, struct lock_set, link);
    return NULL;
}

static struct lock_set *add_set(struct fs *fs, struct node *node, bool is_flock)
{
    struct lock_set *set = must_alloc(sizeof(*set));

    *set = (struct lock_set){.link.key = node->id, .node = node, .is_flock = is_flock, .fd = -1};
    hash_table_add(&fs->locks.sets, &set->link);
    LIST_INSERT_HEAD(&fs->locks.all, set, entry);
    node->holders++;
    return set;
}

static struct flock to_host(struct fuse_file_lock range)
{
    return (struct flock){.l_type = (short)range.type,
                          .l_start = (off_t)range.start,
                          .l_len =
                              range.end == INT64_MAX ? 0 : (off_t)(range.end - range.start + 1)};
}

static int lock_on_host(int fd, bool is_flock, struct fuse_file_lock range)
{
    static const int operations[] = {[F_RDLCK] = LOCK_SH, [F_WRLCK] = LOCK_EX, [F_UNLCK] = LOCK_UN};
    struct flock lock = to_host(range);
    int result = fs_result(is_flock ? flock(fd, operations[range.type] | LOCK_NB)
                                    : fcntl(fd, F_OFD_SETLK, &lock));

    return result == -EACCES ? -EAGAIN : result;
}

/* Closing would not do: a handle may have the same description. */
static void let_go(struct lock_set *set)
{
    if (set->count)
        lock_on_host(set->fd, set->is_flock,
                     (struct fuse_file_lock){.end = INT64_MAX, .type = F_UNLCK});
    fd_close(&set->fd);
}

static void remove_set(struct fs *fs, struct lock_set *set)
{
    let_go(set);
    fs->locks.range_count -= set->count;
    hash_table_remove(&fs->locks.sets, &set->link);
    LIST_REMOVE(set, entry);
    node_drop_holder(fs, set->node);
    free(set->ranges);
    free(set);
}

void locks_release(struct fs *fs, const struct fs_share *share)
{
    for (struct lock_set *set = LIST_FIRST(&fs->locks.all), *next; set; set = next) {
        next = LIST_NEXT(set, entry);
        if (!share || share == &fs->shares[set->node->share])
            remove_set(fs, set);
    }
}

static bool covers(const struct lock_set *set, struct fuse_file_lock range)
{
    for (unsigned i = 0; i < set->count && set->ranges[i].start <= range.start; i++)
        range.start = MAX(range.start, set->ranges[i].end + 1);
    return range.start > range.end;
}

static void append_range(struct fuse_file_lock *ranges, unsigned *count, uint64_t start,
                         uint64_t end, uint32_t type)
{
    struct fuse_file_lock *last = *count ? &ranges[*count - 1] : NULL;

    if (start > end || type == F_UNLCK)
        return;
    if (last && last->type == type && last->end + 1 == start)
        last->end = end;
    else
        ranges[(*count)++] = (struct fuse_file_lock){.start = start, .end = end, .type = type};
}

/* The set keeps the list that the host's kernel does, to bound it. */
static int change_set(struct fs *fs, struct lock_set *set, struct fuse_file_lock change)
{
    AUTO_FREE struct fuse_file_lock *after = must_alloc((set->count + 2) * sizeof(*after));
    const struct fuse_file_lock *before = set->ranges;
    unsigned count = 0;

    for (unsigned i = 0; i < set->count && before[i].start < change.start; i++)
        append_range(after, &count, before[i].start, MIN(before[i].end, change.start - 1),
                     before[i].type);
    append_range(after, &count, change.start, change.end, change.type);
    for (unsigned i = 0; i < set->count; i++)
        append_range(after, &count, MAX(before[i].start, change.end + 1), before[i].end,
                     before[i].type);

    unsigned total = fs->locks.range_count - set->count + count;
    if (total > FS_LOCKS_MAX) {
        log_limited("fs: the guest holds %d locks on shared files, the most that it may",
                    FS_LOCKS_MAX);
        return -ENOLCK;
    }

    int result = lock_on_host(set->fd, set->is_flock, change);
    if (result < 0)
        return result;
    free(set->ranges);
    set->ranges = TAKE(after);
    set->count = count;
    fs->locks.range_count = total;
    return 0;
}

static int access_of(int fd)
{
    return fcntl(fd, F_GETFL) & O_ACCMODE;
}

static bool is_same_file(int one, int other)
{
    struct stat first, second;

    return fstat(one, &first) == 0 && fstat(other, &second) == 0 && first.st_ino == second.st_ino &&
           first.st_dev == second.st_dev;
}

/* Record locks of both types may follow, so their description can always read. */
static int open_for_set(struct fs *fs, const struct lock_set *set, const struct handle *handle,
                        bool writes)
{
    struct statx file;

    if (!handle)
        return node_open(fs, set->node, O_RDONLY, &file);

    int access = access_of(handle->fd);
    if (set->is_flock || access == O_RDWR || (access == O_RDONLY && !writes))
        return fs_result(fcntl(handle->fd, F_DUPFD_CLOEXEC, 0));
    if (fs->shares[set->node->share].read_only)
        return -EROFS;

    AUTO_CLOSE int fd = node_open(fs, set->node, O_RDWR, &file);
    if (fd < 0)
        return fd;
    return is_same_file(fd, handle->fd) ? fd_take(&fd) : -ESTALE;
}

/* A description that cannot write has only read locks, so a new one can take them beside it. */
static int prepare_set(struct fs *fs, struct lock_set *set, const struct handle *handle,
                       bool writes)
{
    if (set->fd >= 0 && (set->is_flock || !writes || access_of(set->fd) == O_RDWR))
        return 0;

    struct lock_set fresh = *set;
    int result = fresh.fd = open_for_set(fs, set, handle, writes);
    for (unsigned i = 0; i < set->count && result >= 0; i++)
        result = lock_on_host(fresh.fd, false, set->ranges[i]);
    if (result < 0) {
        let_go(&fresh);
        return result;
    }
    let_go(set);
    set->fd = fresh.fd;
    return 0;
}

static bool lies_within(struct fuse_file_lock range, uint64_t start, uint64_t size)
{
    return range.start >= start && range.end < start + size;
}

static bool is_wal_database(int fd)
{
    char header[SQLITE_READ_VERSION_AT + 1];

    return pread(fd, header, sizeof(header), 0) == sizeof(header) &&
           memcmp(header, SQLITE_MAGIC, sizeof(SQLITE_MAGIC)) == 0 &&
           header[SQLITE_READ_VERSION_AT] == SQLITE_WAL_VERSION;
}

static bool is_wal_index(const struct node *node)
{
    const char *suffix = node->name ? strrchr(node->name, '-') : NULL;

    return suffix && strcmp(suffix, SQLITE_INDEX_SUFFIX) == 0;
}

/*
 * Programs that share memory through a file cannot work from two kernels at once. The guest says
 * when it maps one, but SQLite takes a refusal at that point for a fault of the disk. Refused at
 * the database it says "database is locked", and waits as it was told to. The index's name serves
 * for a database that is encrypted, and for one that the guest can only read.
 */
static bool needs_whole_file(const struct fuse_lk_in *in, const struct handle *handle)
{
    if (!handle || in->lk_flags & FUSE_LK_FLOCK)
        return false;
    if (in->lk_flags & FUSE_LK_MAPPED)
        return true;
    if (lies_within(in->lk, SQLITE_LOCKS_AT, SQLITE_LOCKS_SIZE))
        return is_wal_database(handle->fd);
    return lies_within(in->lk, SQLITE_INDEX_LOCKS_AT, SQLITE_INDEX_LOCKS_SIZE) &&
           is_wal_index(handle->node);
}

/* Puts in place of `range` a lock of another's that is in its way, or one of type F_UNLCK. */
static int find_conflict(int fd, struct fuse_file_lock *range)
{
    struct flock lock = to_host(*range);

    if (fcntl(fd, F_OFD_GETLK, &lock) < 0)
        return -errno;
    *range = (struct fuse_file_lock){
        .start = (uint64_t)lock.l_start,
        .end = lock.l_len ? (uint64_t)lock.l_start + (uint64_t)lock.l_len - 1 : INT64_MAX,
        .type = (uint32_t)lock.l_type};
    return 0;
}

/* Gives the reply's flags. */
static int take(struct fs *fs, struct lock_set *set, const struct fuse_lk_in *in,
                const struct handle *handle)
{
    struct fuse_file_lock range = in->lk, other = whole_file;
    bool needs_whole = needs_whole_file(in, handle);
    bool takes_whole = needs_whole && prepare_set(fs, set, handle, true) == 0;
    int result = takes_whole ? 0 : prepare_set(fs, set, handle, range.type == F_WRLCK);

    if (result < 0)
        return result;
    /* A guest that cannot write the file cannot keep others out of it. It gives way to them. */
    if (takes_whole)
        range = whole_file;
    else if (needs_whole && (find_conflict(set->fd, &other) < 0 || other.type != F_UNLCK))
        return -EAGAIN;

    int flags = (covers(set, range) ? 0 : FUSE_LOCK_GAINED) | (takes_whole ? FUSE_LOCK_WHOLE : 0);
    if ((result = change_set(fs, set, range)) < 0)
        return result;
    watch_catch_up(fs); /* with what the last holder did */
    return flags | (watch_is_behind(fs) ? FUSE_LOCK_BEHIND : 0);
}

static bool is_valid(struct fuse_file_lock range)
{
    return range.start <= range.end && range.end <= INT64_MAX &&
           (range.type == F_RDLCK || range.type == F_WRLCK || range.type == F_UNLCK);
}

static int lock_node(struct fs_request *request, struct lock_set *set)
{
    struct fs *fs = request->fs;
    const struct fuse_lk_in *in = &request->in.lock;
    const struct handle *handle = id_table_find(&fs->handles, in->fh);

    if (fs->shares[set->node->share].holds_all) /* it has no other side */
        return 0;
    if (in->lk.type == F_UNLCK)
        return set->count ? change_set(fs, set, in->lk) : 0;
    if (!set->count && fs_check_room(fs) < 0)
        return -ENOLCK;
    if (S_ISDIR(set->node->mode) && set->is_flock) /* a directory has no handle */
        return set->node->role == NODE_HOST ? take(fs, set, in, NULL) : 0;
    if (!handle || handle->node != set->node ||
        (!set->is_flock && in->lk.type == F_WRLCK && !handle->writable))
        return -EBADF;
    /* The host has replaced it, and the guest has one inode for both: the old locks go first. */
    if (set->node->role == NODE_SINGLE_FILE && set->count && !is_same_file(set->fd, handle->fd))
        return -EAGAIN;
    return take(fs, set, in, handle);
}

int fs_lock(struct fs_request *request)
{
    struct fs *fs = request->fs;
    struct fuse_lk_in *in = &request->in.lock;
    bool is_flock = in->lk_flags & FUSE_LK_FLOCK;

    if (!is_valid(in->lk) || (is_flock && (in->lk.start || in->lk.end != INT64_MAX)))
        return -EINVAL;

    struct lock_set *set =
        find_set(fs, request->node, is_flock) ?: add_set(fs, request->node, is_flock);
    int result = lock_node(request, set);
    if (!set->count)
        remove_set(fs, set);
    if (result < 0)
        return result;
    fs_reply(request, &(uint32_t){(uint32_t)result}, sizeof(uint32_t));
    return 0;
}

int fs_getlk(struct fs_request *request)
{
    const struct lock_set *set = find_set(request->fs, request->handle->node, false);
    struct fuse_lk_out out = {request->in.lock.lk};
    int result =
        is_valid(out.lk) ? find_conflict(set ? set->fd : request->handle->fd, &out.lk) : -EINVAL;

    if (request->fs->shares[request->handle->node->share].holds_all)
        out.lk.type = F_UNLCK;
    if (result == 0)
        fs_reply(request, &out, sizeof(out));
    return result;
}

/* The host's path of some file on which the guest holds a lock, or "". */
static const char *locked_file(const struct fs *fs, struct guard_path *path)
{
    const struct lock_set *set = LIST_FIRST(&fs->locks.all);

    if (!set)
        return "";
    if (node_path(fs, set->node, NULL, path) < 0)
        return fs->shares[set->node->share].root.host;
    return path->text;
}

uint64_t locks_report(struct fs *fs)
{
    bool holds = !LIST_EMPTY(&fs->locks.all);
    struct guard_path path;

    if (holds == fs->locks.reported)
        return LOOP_NO_DEADLINE;
    if (clock_ns() < fs->locks.next_report)
        return fs->locks.next_report;
    channel_tell_locked(fs, locked_file(fs, &path), false);
    fs->locks.reported = holds;
    fs->locks.next_report = clock_ns() + REPORT_INTERVAL_NS;
    return LOOP_NO_DEADLINE;
}

void locks_report_now(struct fs *fs)
{
    struct guard_path path;

    fs->locks.reported = !LIST_EMPTY(&fs->locks.all);
    if (fs->locks.reported || fs->locks.next_report)
        channel_tell_locked(fs, locked_file(fs, &path), true);
}
