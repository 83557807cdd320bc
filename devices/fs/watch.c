/*
 * Changes on the host, as notices for the guest (notices.h). Each directory that the guest knows
 * has an inotify watch, and what is in a watched directory may be cached for long.
 *
 * Inotify reports the guest's own changes too. It does so before the system call returns, so a
 * request that changes an entry catches up before it ends, and the events for that entry are its
 * own.
 */
#include <fcntl.h>
#include <libgen.h>
#include <linux/magic.h>
#include <poll.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/log.h"
#include "base/paths.h"
#include "devices/fs/notices.h"
#include "devices/fs/server.h"

#define NOTICES_MAX (1 * MIB) /* undelivered. Past that, the guest is told to forget everything */
#define READS_MAX 64          /* in one catching up: more than inotify's queue holds by default */

#define ARRIVALS (IN_CREATE | IN_MOVED_TO)
#define DEPARTURES (IN_DELETE | IN_MOVED_FROM)
#define EDITS (IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE)

/* A directory that is in two shares has two of these, with one key. */
struct watch {
    struct hash_link link;
    struct node *directory;
};

/* For a directory of the guest's own that the host lacks, in which nobody else changes anything. */
static struct watch needless;

int watch_init(struct fs *fs, struct error *err)
{
    AUTO_FREE char *limit =
        file_read(AT_FDCWD, "/proc/sys/fs/inotify/max_user_watches", 32, NULL, err);

    if (!limit)
        return -1;
    fs->watcher.limit = strtoul(limit, NULL, 10) / 2; /* the user's editor needs some too */
    fs->watcher.fd = fs->share_count ? inotify_init1(IN_NONBLOCK | IN_CLOEXEC) : -1;
    if (fs->share_count && fs->watcher.fd < 0)
        log_line("fs: file watchers in the guest will miss the host's changes: raise the sysctl "
                 "fs.inotify.max_user_instances");
    return 0;
}

static void readable(struct loop_watch *poll, unsigned events)
{
    (void)events;
    watch_catch_up(container_of(poll, struct fs, watcher.poll));
}

void watch_begin(struct fs *fs)
{
    fs->watcher.poll.ready = readable;
    if (fs->watcher.fd >= 0)
        loop_watch(&fs->device.loop, &fs->watcher.poll, fs->watcher.fd, POLLIN);
}

/* On the others, inotify misses what another machine or a file server changes. */
static bool is_local(int directory)
{
    static const long types[] = {EXT4_SUPER_MAGIC,      XFS_SUPER_MAGIC,  BTRFS_SUPER_MAGIC,
                                 OVERLAYFS_SUPER_MAGIC, F2FS_SUPER_MAGIC, TMPFS_MAGIC,
                                 0x2fc12fc1 /* ZFS */,  0xca451a4e /* bcachefs */};
    struct statfs filesystem;

    if (fstatfs(directory, &filesystem) < 0)
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(types); i++)
        if (filesystem.f_type == types[i])
            return true;
    return false;
}

/* The mask is added, since the guest may know that directory too. */
static void watch_parent(struct fs *fs, struct fs_share *share)
{
    AUTO_FREE char *path = must_format("%s", share->root.host);

    share->parent_watch = inotify_add_watch(fs->watcher.fd, dirname(path),
                                            ARRIVALS | DEPARTURES | IN_ONLYDIR | IN_MASK_ADD);
}

static bool is_parent_watch(const struct fs *fs, int number)
{
    for (unsigned i = 0; i < fs->share_count; i++)
        if (fs->shares[i].parent_watch == number)
            return true;
    return false;
}

void watch_add(struct fs *fs, struct node *directory)
{
    struct fs_watcher *watcher = &fs->watcher;
    struct fs_share *share = &fs->shares[directory->share];
    int fd = watcher->watches.count < watcher->limit ? node_layer(fs, directory, false) : -1;

    if (share->store.top >= 0 && !share->store_watch)
        share->store_watch = held_watch_news(&share->store, watcher->fd);
    if (directory == share->node && share->follows_path)
        watch_parent(fs, share);
    if (share->store_watch < 0 || (directory == share->node && share->lost_ns))
        return;
    if (fd == -ENOENT && directory->held && share->holds_all && directory->parent &&
        directory->parent->watch)
        directory->watch = &needless;
    if (fd < 0 || !is_local(fd))
        return;

    int number = inotify_add_watch(watcher->fd, fd_path(fd).text,
                                   ARRIVALS | DEPARTURES | EDITS | IN_EXCL_UNLINK);
    if (number >= 0) {
        directory->watch = must_alloc(sizeof(*directory->watch));
        *directory->watch = (struct watch){{.key = (uint64_t)number}, directory};
        hash_table_add(&watcher->watches, &directory->watch->link);
    }
    if (number < 0 ? errno == ENOSPC : watcher->watches.count == watcher->limit) {
        watcher->limit = watcher->watches.count;
        log_limited("fs: only %zu directories are watched for the host's changes: raise the sysctl "
                    "fs.inotify.max_user_watches",
                    watcher->limit);
    }
}

void watch_remove(struct fs *fs, struct node *directory)
{
    struct watch *watch = directory->watch;

    directory->watch = NULL;
    if (!watch || watch == &needless)
        return;
    hash_table_remove(&fs->watcher.watches, &watch->link);
    if (!hash_table_find(&fs->watcher.watches, watch->link.key, NULL) &&
        !is_parent_watch(fs, (int)watch->link.key))
        inotify_rm_watch(fs->watcher.fd, (int)watch->link.key);
    free(watch);
}

void watch_touch(struct fs_request *request, const struct node *directory, const char *name)
{
    if (!name && directory->parent) {
        name = directory->name;
        directory = directory->parent;
    }
    if (!directory->watch || request->touch_count == ARRAY_SIZE(request->touches))
        return;
    if (!request->touch_count)
        LIST_INSERT_HEAD(&request->fs->changing, request, peers);

    struct fs_touch *touch = &request->touches[request->touch_count++];
    touch->directory = directory->id;
    memccpy(touch->name, name ?: "", '\0', sizeof(touch->name));
}

static bool is_own(const struct fs *fs, const struct node *directory, const char *name,
                   uint32_t mask)
{
    const struct fs_request *request;

    LIST_FOREACH (request, &fs->changing, peers) {
        /* A release follows the end of the file's locks, just when the host may begin to write. */
        if (request->header.opcode == FUSE_RELEASE && !(mask & IN_CLOSE_WRITE))
            continue;
        for (unsigned i = 0; i < request->touch_count; i++)
            if (request->touches[i].directory == directory->id &&
                !strcmp(request->touches[i].name, name))
                return true;
    }
    return false;
}

static void start_sweep(struct fs *fs)
{
    buffer_free(&fs->watcher.notices);
    fs->watcher.sweep = 1;
    fs_cache_clear(fs);
}

static void add_notice(struct fs *fs, struct fuse_notice notice, const char *name)
{
    notice.name_length = (uint32_t)strlen(name);
    notice.size = (uint32_t)FUSE_REC_ALIGN(sizeof(notice) + notice.name_length + 1);

    char *record = memset(buffer_extend(&fs->watcher.notices, notice.size), 0, notice.size);
    memcpy(mempcpy(record, &notice, sizeof(notice)), name, notice.name_length);
}

/* The node that the name leads to now, which follows the host's renames from here. */
static uint64_t refresh_child(struct fs *fs, struct node *directory, const char *name,
                              uint32_t mask)
{
    struct fs_entry entry;
    struct node *child =
        view_find_host(fs, directory, name, &entry) == 0 ? node_find_at(fs, &entry) : NULL;

    if (!child)
        return 0;
    if (mask & ARRIVALS && node_rename(fs, child, directory, name) > 0)
        child->moved = true;
    if (mask & (ARRIVALS | IN_MODIFY | IN_CLOSE_WRITE))
        child->version = 0; /* two edits within a tick of the host's clock look like one */
    return child->id;
}

static void report(struct fs *fs, struct node *directory, const struct inotify_event *event)
{
    const char *name = event->len ? event->name : "";
    struct fuse_notice notice = {directory->id, .mask = event->mask, .cookie = event->cookie};

    if (event->mask & (IN_IGNORED | IN_UNMOUNT)) {
        watch_remove(fs, directory);
        return add_notice(fs, (struct fuse_notice){directory->id, .mask = IN_Q_OVERFLOW}, "");
    }
    /* A directory's own events come with its name too, if its parent is watched. */
    if ((!*name && directory->parent) || is_own(fs, directory, name, event->mask))
        return;
    if (event->mask & IN_ISDIR && event->mask & (DEPARTURES | IN_MOVED_TO))
        fs_cache_clear(fs);
    if (fs->watcher.sweep == 1)
        return; /* the sweep will cover it, and a flood must not hold up requests */
    if (*name &&
        (policy_hides(fs, directory, name) || policy_mount_point(fs, directory, name, NULL)))
        return;
    if (event->mask & IN_ISDIR && !(event->mask & DEPARTURES) &&
        shadows_cover(fs, directory, name) &&
        view_find_host(fs, directory, name, &(struct fs_entry){0}) < 0)
        return;
    if (*name && view_overrides(fs, directory, name)) {
        if (event->mask & IN_ISDIR && event->mask & (ARRIVALS | DEPARTURES))
            start_sweep(fs); /* the guest's own directory shows the entries of the host's */
        return;
    }
    if (*name)
        notice.child = refresh_child(fs, directory, name, event->mask);
    add_notice(fs, notice, name);
}

void watch_report_lost(struct fs *fs, struct node *top)
{
    watch_remove(fs, top);
    if (fs->watcher.enabled)
        add_notice(fs, (struct fuse_notice){top->id, .mask = IN_Q_OVERFLOW}, "");
}

void watch_report_found(struct fs *fs, struct node *top)
{
    AUTO_POOL struct pool pool = {0};
    struct texts names = {0};

    if (!fs->watcher.enabled)
        return;
    watch_report_lost(fs, top);
    watch_add(fs, top);
    listing_names(fs, top, false, &pool, &names);
    FOR_EACH (name, names) {
        struct fs_entry entry;

        if (fs->watcher.notices.length < NOTICES_MAX / 2 && view_find(fs, top, name, &entry) == 0)
            add_notice(fs,
                       (struct fuse_notice){top->id,
                                            .mask = IN_CREATE |
                                                    (S_ISDIR(entry.file.stx_mode) ? IN_ISDIR : 0)},
                       name);
    }
}

/* From `apply` or another sandbox. One of another filesystem with that number loses only time. */
static void take_news_of_store(struct fs *fs, const char *name)
{
    uint64_t number;

    if (!held_read_news(name, &number))
        return;
    if (number == HELD_ANYWHERE)
        return start_sweep(fs);
    fs_cache_clear(fs);
    for (struct hash_link *link = NULL; (link = hash_table_find(&fs->inodes, number, link));) {
        const struct node *node = container_of(link, struct node, inode);

        if (S_ISDIR(node->mode))
            add_notice(fs, (struct fuse_notice){node->id, .mask = IN_Q_OVERFLOW}, "");
    }
}

static void handle_event(struct fs *fs, const struct inotify_event *event)
{
    uint64_t ids[FS_SHARES_MAX]; /* a report can free nodes and watches */
    unsigned count = 0;

    if (event->mask & IN_Q_OVERFLOW || fs->watcher.notices.length > NOTICES_MAX)
        start_sweep(fs);
    for (unsigned i = 0; event->len && i < fs->share_count; i++)
        if (fs->shares[i].store_watch == event->wd)
            take_news_of_store(fs, event->name);
    for (unsigned i = 0; event->len && event->mask & IN_ISDIR && i < fs->share_count; i++)
        if (fs->shares[i].parent_watch == event->wd &&
            !strcmp(event->name, paths_name(fs->shares[i].root.host)))
            mounts_look_soon(fs, &fs->shares[i]);
    for (struct hash_link *link = NULL;
         count < ARRAY_SIZE(ids) &&
         (link = hash_table_find(&fs->watcher.watches, (uint64_t)event->wd, link));)
        ids[count++] = container_of(link, struct watch, link)->directory->id;
    while (count) {
        struct node *directory = id_table_find(&fs->nodes, ids[--count]);

        if (directory) {
            directory->holders++;
            report(fs, directory, event);
            node_drop_holder(fs, directory);
        }
    }
}

void watch_catch_up(struct fs *fs)
{
    /* On the stack, each page would be probed, and so faulted in. */
    static char events[64 * KIB] __attribute__((aligned(__alignof__(struct inotify_event))));
    const ssize_t nearly_full = sizeof(events) - sizeof(struct inotify_event) - NAME_MAX - 1;
    ssize_t size = nearly_full;

    for (unsigned i = 0; fs->watcher.enabled && size >= nearly_full && i < READS_MAX; i++) {
        size = read(fs->watcher.fd, events, sizeof(events));
        for (ssize_t at = 0; at < size;) {
            const struct inotify_event *event = (const struct inotify_event *)(events + at);

            handle_event(fs, event);
            at += (ssize_t)(sizeof(*event) + event->len);
        }
    }
}

static void continue_sweep(struct fs *fs, size_t room)
{
    struct fs_watcher *watcher = &fs->watcher;

    for (; watcher->sweep && watcher->notices.length < room; watcher->sweep++) {
        if (watcher->sweep >= fs->nodes.end) {
            watcher->sweep = 0;
            return;
        }

        struct node *node = fs->nodes.slots[watcher->sweep].item;
        if (node && node->held) /* the host may have another directory there now */
            watch_remove(fs, node);
        if (node && S_ISDIR(node->mode) && node->role == NODE_HOST)
            add_notice(fs, (struct fuse_notice){node->id, .mask = IN_Q_OVERFLOW}, "");
    }
}

static void answer(struct fs_request **waiting, int result)
{
    if (*waiting)
        fs_finish(TAKE(*waiting), result);
}

void watch_stop(struct fs *fs, unsigned queue)
{
    if (fs->watcher.waiting && fs->watcher.waiting->queue == queue)
        answer(&fs->watcher.waiting, 0);
    if (fs->watcher.flush && fs->watcher.flush->queue == queue)
        answer(&fs->watcher.flush, 0);
}

static bool has_undelivered(const struct fs_watcher *watcher)
{
    return watcher->notices.length || watcher->sweep;
}

bool watch_is_behind(const struct fs *fs)
{
    return fs->watcher.enabled && (!fs->watcher.waiting || has_undelivered(&fs->watcher));
}

void watch_deliver(struct fs *fs)
{
    struct fs_request *request = fs->watcher.waiting;
    struct buffer *notices = &fs->watcher.notices;

    if (!request)
        return;
    continue_sweep(fs, MIN(request->chain.writable.left, NOTICES_MAX));
    if (!notices->length || fs->watcher.flush_is_sent)
        answer(&fs->watcher.flush, 0);
    if (!notices->length)
        return;
    while (notices->length) {
        struct fuse_notice notice;

        memcpy(&notice, buffer_bytes(notices), sizeof(notice));
        if (!fs_reply(request, buffer_bytes(notices), notice.size))
            break;
        buffer_drop(notices, notice.size);
    }
    fs->watcher.flush_is_sent = !has_undelivered(&fs->watcher);
    answer(&fs->watcher.waiting, 0);
}

int fs_await_notices(struct fs_request *request)
{
    struct fs_watcher *watcher = &request->fs->watcher;

    if (!watcher->enabled)
        return -ENODEV;
    if (watcher->waiting)
        return -EBUSY;
    watcher->waiting = request;
    return FS_PENDING;
}

int fs_flush_notices(struct fs_request *request)
{
    struct fs_watcher *watcher = &request->fs->watcher;

    if (!watch_is_behind(request->fs))
        return 0;
    if (watcher->flush)
        return -EBUSY;
    watcher->flush = request;
    watcher->flush_is_sent = !has_undelivered(watcher);
    return FS_PENDING;
}

void watch_restart(struct fs *fs, bool enabled)
{
    answer(&fs->watcher.waiting, -ENODEV);
    answer(&fs->watcher.flush, 0);
    for (unsigned i = 0; i < fs->share_count; i++)
        watch_remove(fs, fs->shares[i].node);
    buffer_free(&fs->watcher.notices);
    fs->watcher.sweep = 0;
    fs->watcher.enabled = enabled && fs->watcher.fd >= 0;
}
