/*
 * The file server: FUSE over virtio (virtio 1.2, 5.11), on one thread. It trusts nothing that the
 * guest sends, and expects the host to change any file at any time.
 *
 *     device.c    queues, setup and timers       names.c    lookup, create, link, remove
 *     dispatch.c  decoding, and FUSE_INIT        attr.c     attributes, extended ones too
 *     node.c      what the guest knows           file.c     open files and their data
 *     resolve.c   descriptors for nodes          listing.c  directories
 *     policy.c    questions for the guard        watch.c    changes on the host
 *     channel.c   questions for the supervisor    override.c modes in root's way
 *     state.c     snapshots                      locks.c    flock and record locks
 *     sync.c      what is not yet on disk        change.c   the door for changes to the host
 *     view.c      held changes over the host's   holding.c  the door for changes that are held
 *     rename.c    moves, through either door     branch.c   git's index and branch, held as one
 *     judged.c    edits that the guard reads     pointers.c git's paths, as each side spells them
 *     shadows.c   what the guest's own disk has  owners.c   a container's real owners
 *     chown.c     owners that only the guest sees
 *     mounts.c    shares that go, or are made anew
 *     deputy.c    calls that Landlock refuses for a share that came late
 *
 * Results are negative errnos, as FUSE has them.
 */
#pragma once

#include <linux/fuse.h>
#include <pthread.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/pool.h"
#include "devices/device.h"
#include "devices/fs/node.h"
#include "history/held.h"
#include "history/journal.h"
#include "proto/fs.h"

#define FS_TRANSFER_MAX (1 * MIB)
#define FS_TEXT_MAX                                                                                \
    (XATTR_NAME_MAX + 1 + XATTR_SIZE_MAX) /* the most after a request's arguments                  \
                                           */
#define FS_CACHE_SLOTS 1024               /* directories kept open, at the most */
#define FS_STREAMS 8                      /* listings that go on without a seek */
#define FS_LOCKS_MAX 16384   /* the host's kernel walks all of a file's locks for each new one */
#define FS_UNSYNCED_MAX 1024 /* more files than this sync sooner as a whole filesystem */
#define FS_SYNC_JOBS 16      /* fsyncs at once, which can share a commit of the host's journal */

#define FS_WATCHED_LIFE_S 3600          /* of what the guest caches, if it will hear of changes */
#define FS_UNWATCHED_LIFE_NS 900000000U /* otherwise */

#define FS_PENDING 1 /* from a handler that will call fs_finish itself */

struct fs_share {
    struct guard_root root;
    int channel; /* the server's, for the guard's refusals */
    struct node *node;
    struct journal journal; /* it has no cue unless changes can be undone */
    uint64_t label;
    bool read_only, is_gone;

    bool follows_path;
    uint64_t directory_number; /* of the one that a single file was last found in */
    int parent_watch;          /* or 0 */
    uint64_t lost_ns;          /* since when its path has not led to it, or 0 */
    uint64_t next_look_ns;

    struct held store; /* its top is -1 if nothing can be held back */
    bool holds_all;    /* review mode */
    enum {
        STORE_UNKNOWN,
        STORE_EMPTY,
        STORE_USED
    } store_use;
    struct node *store_node; /* stands for the store in the syncer's queue */
    int store_watch, reads;
    int owners; /* the table of chown.c, or negative */
};

struct fs_mount_point {
    unsigned share;
    char *directory, *name; /* the first is a path in the share, or "." */
    struct node *node;
};

struct fs_shadows {
    unsigned count;
    const char *patterns[FS_SHADOWS_MAX], *names[FS_SHADOWS_MAX];
    struct guard_tracked tracked;
};

struct handle {
    uint64_t id;
    struct node *node;
    LIST_ENTRY(handle) siblings;
    int fd;
    unsigned holders; /* the guest, and each operation in flight */
    bool writable;
    enum guard_kind kind;
};

/* An entry that a request changes. The guest needs no notice of its own work. */
struct fs_touch {
    uint64_t directory;
    char name[NAME_MAX + 1];
};

struct fs_request {
    struct loop_op op;
    struct fs *fs;
    LIST_ENTRY(fs_request) peers; /* spare, changing something, or waiting for a sync */
    unsigned queue;

    struct fuse_in_header header;
    union {
        struct fuse_init_in init;
        struct fuse_forget_in forget;
        struct fuse_batch_forget_in batch_forget;
        struct fuse_getattr_in getattr;
        struct fuse_setattr_in setattr;
        struct fuse_mknod_in mknod;
        struct fuse_mkdir_in mkdir;
        struct fuse_rename2_in rename;
        struct fuse_link_in link;
        struct fuse_open_in open;
        struct fuse_create_in create;
        struct fuse_release_in release;
        struct fuse_read_in read;
        struct fuse_write_in write;
        struct fuse_fsync_in fsync;
        struct fuse_lk_in lock;
        struct fuse_fallocate_in fallocate;
        struct fuse_lseek_in lseek;
        struct fuse_copy_file_range_in copy;
        struct fuse_setxattr_in setxattr;
        struct fuse_getxattr_in getxattr;
        uint64_t handle_id; /* the first field of all that have a handle */
    } in;
    /* These four are good only until the handler returns. */
    struct node *node;
    const char *strings[2];
    const char *rest;
    size_t rest_size;

    struct handle *handle;
    int fd; /* closed with the request */
    struct journal_change change;
    unsigned touch_count;
    struct fs_touch touches[2];

    uint32_t written; /* after the reply's header */
    struct cursor reply_header;
    struct iovec reply_header_storage[sizeof(struct fuse_out_header)];
    struct virtq_request chain;
};

struct fs_stream {
    uint64_t node_id; /* 0 while it is closed */
    uint64_t offset;  /* of the next entry */
    int fd;           /* -1 if `entries` has them all */
    size_t start, end;
    char *entries;
};

struct fs_watcher {
    bool enabled; /* the guest takes notices */
    int fd;
    struct loop_watch poll;
    struct hash_table watches;
    size_t limit;
    struct buffer notices;
    uint32_t sweep; /* after an overflow, the next node slot to report. Otherwise 0 */
    struct fs_request *waiting;
    struct fs_request *flush; /* FUSE_FLUSH_NOTICES */
    bool flush_is_sent;       /* all that it waits for has gone to the guest */
};

struct fs_locks {
    struct hash_table sets;
    LIST_HEAD(, lock_set) all;
    unsigned range_count;
    bool reported;        /* the supervisor was last told that there are some */
    uint64_t next_report; /* at the earliest. 0 before the first */
};

struct fs_sync_job {
    struct loop_op op;
    struct fs *fs; /* NULL while it is free */
    int fd;
};

struct fs_syncer {
    /* Queues of node pointers, each of which counts as a holder. */
    struct buffer files, filesystems, round_files;
    size_t round_filesystems;                /* at the most, from the front of their queue */
    LIST_HEAD(, fs_request) served, waiting; /* by this round, and for the next */
    int result;

    unsigned busy;
    struct fs_sync_job jobs[FS_SYNC_JOBS];

    pthread_t thread; /* for syncfs */
    int thread_ended; /* an eventfd, which the ring reads into the next two */
    uint64_t thread_result;
    struct iovec thread_vector;
};

struct fs {
    struct device device;
    int channel;
    struct loop_watch channel_poll;
    bool has_news;
    uint64_t next_look_ns; /* the earliest of the shares' */
    const volatile struct journal_cue *cue;
    int own_fds; /* /proc/self/fd */
    uint32_t uid, gid;
    bool is_exact; /* see owners.c. The two ids above are then this process's own */

    unsigned share_count, mount_point_count;
    struct fs_share shares[FS_SHARES_MAX];
    struct fs_mount_point mount_points[FS_SHADOWS_MAX];
    struct fs_shadows shadows;
    struct guard guard;
    const struct held *changed_store; /* by this request, or NULL */
    uint32_t survey_round;
    uint64_t survey_expiry;

    struct id_table nodes, handles;
    struct hash_table inodes;
    unsigned handle_limit;
    unsigned device_count;
    uint64_t devices[FS_DEVICES_MAX];

    struct {
        unsigned size, hand, highest, last_used;
        uint64_t expiry; /* of all of it, and of the streams. 0 while they are empty */
        struct {
            struct node *node;
            int fd;
            int other; /* its directory in the other layer; an errno; or 0 until that is asked */
        } slots[FS_CACHE_SLOTS];
    } cache;
    struct fs_stream streams[FS_STREAMS];
    unsigned next_stream;

    /* A process whose open met a replaced file, and what its second try has found since. */
    struct {
        uint32_t pid;
        uint64_t node_id;
        int fd;
    } retry;

    struct fs_watcher watcher;
    struct fs_locks locks;
    struct fs_syncer sync;
    LIST_HEAD(, fs_request) spare, changing;
    char text[FS_TEXT_MAX];
};

static inline int fs_result(ssize_t returned)
{
    return returned < 0 ? -errno : (int)returned;
}

static inline uint32_t node_uid(const struct fs *fs, const struct node *node)
{
    return node->has_owner ? node->uid : fs->uid;
}

static inline uint32_t node_gid(const struct fs *fs, const struct node *node)
{
    return node->has_owner ? node->gid : fs->gid;
}

/* dispatch.c */
void fs_dispatch(struct fs_request *request);
/* Adds to the reply, if there is room. There is for a handler's fixed part. */
bool fs_reply(struct fs_request *request, const void *bytes, size_t size);
void fs_finish(struct fs_request *request, int result);

/* change.c */
/* These two are of the request's name, in its node. */
int change_make(struct fs_request *request);
int change_link(struct fs_request *request, int source);
/* This one makes the change too, and needs no change_done. */
int change_unlink(struct fs_request *request, struct node *directory, const char *name, int flags);
/* A rename from the request's node. */
int change_place(struct fs_request *request, struct node *to_directory, struct journal_place from,
                 struct journal_place to, unsigned flags);
/* Of a node's attributes, and of so many of its bytes. `fd` is one that it has open, or -1. */
int change_file(struct fs_request *request, struct node *node, int fd, uint64_t offset,
                uint64_t length);
/* Sets a mode that the server lifts for a moment, or puts it back. It needs no change_done. */
int change_lift(struct fs *fs, struct node *node, mode_t mode);
/* Returns `result`, which is negative if the change has failed. */
int change_done(struct fs_request *request, int result);

/* view.c */
/* Whether nothing in that directory can differ from the host's. */
bool view_is_plain(struct fs *fs, const struct node *directory);
int view_find(struct fs *fs, struct node *directory, const char *name, struct fs_entry *entry);
/* The same in one layer, whatever the other has. */
int view_find_host(struct fs *fs, struct node *directory, const char *name, struct fs_entry *entry);
int view_find_held(struct fs *fs, struct node *directory, const char *name, struct fs_entry *entry);
/* Whether the guest has its own version of that name, or has removed it. */
bool view_overrides(struct fs *fs, struct node *directory, const char *name);
void view_adjust_times(struct fs *fs, struct node *directory, struct statx *file);
/* Gives a held node from a snapshot the identity of whatever has its path now. */
void view_find_again(struct fs *fs, struct node *node);

/* holding.c */
/* 1 if a change to a file of that type must be held back there. `name` may be NULL. */
int holding_covers(struct fs *fs, struct node *directory, const char *name, mode_t type);
/* The store's side of `directory`, in which `name` is about to change. As node_directory's. */
int holding_directory(struct fs *fs, struct node *directory, const char *name);
/* Makes the node, with its open files, a copy in the store. */
int holding_take(struct fs *fs, struct node *node, bool with_content);
/* Other sandboxes hear of a change to a live share's store when the request has made it. */
void holding_note_change(struct fs *fs, const struct node *node);
void holding_announce(struct fs_request *request);
void holding_note_read(struct fs *fs, const struct node *node, int fd);
/* Removal is both of these: taking it out of the store, and covering the host's. */
int holding_remove(struct fs *fs, const struct fs_entry *entry);
int holding_drop(struct fs *fs, const struct fs_entry *entry);
/* Once the host has ended a rebase, what was held back of it must not keep it alive. */
bool holding_drop_ended_operation(struct fs *fs, const struct fs_entry *scaffold);
int holding_mask(struct fs *fs, const struct fs_entry *host);
/* A rename within the store, into which `from` is first taken. It is then filled anew. */
int holding_move(struct fs *fs, struct fs_entry *from, struct fs_entry *to, bool replaces,
                 unsigned flags);
/* Copies an ordinary file of the host to a name that is held. Its node follows by the second. */
int holding_move_in(struct fs *fs, const struct fs_entry *from, const struct fs_entry *to,
                    bool replaces);
void holding_follow_in(struct fs *fs, struct node *node, const struct fs_entry *to);
/* What is held in a live directory goes along, once that has been renamed on the host. */
void holding_follow_directory(struct fs *fs, const struct fs_entry *from,
                              const struct fs_entry *to);

/* branch.c. Follows the making of each name in the store. */
void branch_follow(struct fs *fs, struct node *directory, const char *made);

typedef int fs_handler(struct fs_request *request);
fs_handler fs_lookup, fs_mknod, fs_mkdir, fs_symlink, fs_link, fs_unlink, fs_rmdir, fs_rename;
fs_handler fs_getattr, fs_setattr, fs_readlink, fs_statfs;
fs_handler fs_getxattr, fs_listxattr, fs_setxattr, fs_removexattr;
fs_handler fs_open, fs_create, fs_tmpfile, fs_release, fs_read, fs_write, fs_fsync, fs_fsyncdir;
fs_handler fs_fallocate, fs_lseek, fs_copy_file_range;
fs_handler fs_readdir, fs_await_notices, fs_flush_notices;
fs_handler fs_lock, fs_getlk, fs_syncfs;

/* override.c. Without `lift_node`, only the directories above the request's node give way. */
int fs_run_as_root(struct fs_request *request, fs_handler *handler, bool lift_node);

/* names.c. The first two count a lookup. */
int fs_find_entry(struct fs *fs, struct node *directory, const char *name,
                  struct fuse_entry_out *entry);
int fs_make_entry(struct fs *fs, struct fs_entry *found, struct fuse_entry_out *entry);
/* 1 if a new file of that type would be made in the store. */
int fs_creation_is_held(struct fs *fs, struct node *directory, const char *name, mode_t type);
/*
 * Passes the door for making the request's name, and gives its guard_kind. `made` gets the
 * directory to make it in. change_done follows, unless this has failed.
 */
int fs_begin_creation(struct fs_request *request, mode_t type, const char *link_target,
                      struct fs_entry *made);
/* Of the permissions that the guest asks for, those that a new file there gets. */
mode_t fs_creation_mode(const struct fs *fs, const struct fs_entry *made, mode_t mode);

/* attr.c */
void fs_describe(struct fs *fs, struct node *node, const struct statx *file,
                 struct fuse_attr_out *out);
int fs_set_mode(struct fs *fs, struct node *node, mode_t mode);

/* owners.c. All but the first do nothing unless the server is exact. */
void owners_init(struct fs *fs);
/* Between these two, what is made belongs to the guest's caller. The second keeps errno. */
void owners_begin_making(const struct fs_request *request);
int owners_end_making(const struct fs *fs, int returned);
/* What a write by someone without CAP_FSETID does to a file's mode. */
void owners_clear_set_id(struct fs *fs, struct node *node);

/* file.c */
void fs_drop_handle(struct fs *fs, struct handle *handle);
/* Those of one share, or with NULL of all. So for locks_release. */
void fs_release_files(struct fs *fs, const struct fs_share *share);
/* For one more descriptor that stays open. */
int fs_check_room(const struct fs *fs);

/* locks.c */
void locks_release(struct fs *fs, const struct fs_share *share);
/* Tells the supervisor, at most once a second, whether any is held. Returns when to call again. */
uint64_t locks_report(struct fs *fs);
/* The same at once, and the supervisor knows it when this returns. */
void locks_report_now(struct fs *fs);

/* sync.c */
int sync_init(struct fs *fs, struct error *err);
/* The next FUSE_SYNCFS must cover this node, or all of its filesystem. */
void sync_note(struct fs *fs, struct node *node);
void sync_note_filesystem(struct fs *fs, struct node *node);
void sync_forget_all(struct fs *fs);

/* listing.c */
void fs_close_streams(struct fs *fs);
/* Appends the names that one layer has in a directory. */
int listing_names(struct fs *fs, struct node *directory, bool held, struct pool *pool,
                  struct texts *names);

/* policy.c. Those that give a guard_kind have first let the guard survey the way there. */
bool policy_hides(struct fs *fs, const struct node *directory, const char *name);
/* The one after `after`, which may be NULL, among those in `directory` with `name`, or any. */
struct fs_mount_point *policy_mount_point(struct fs *fs, const struct node *directory,
                                          const char *name, struct fs_mount_point *after);
int policy_path(struct fs *fs, struct node *directory, const char *name, struct guard_path *path);
int policy_may_create(struct fs *fs, struct node *directory, const char *name, mode_t type,
                      const char *link_target);
/* A file that is held back is then the store's copy: an empty one, unless `keeps_content`. */
int policy_may_change(struct fs *fs, struct node *node, bool keeps_content);

/* shadows.c */
void shadows_add(struct fs *fs, const char *pattern);
/* Whether the guest's disk may have a directory of that name. */
bool shadows_cover(struct fs *fs, const struct node *directory, const char *name);
bool shadows_hide(struct fs *fs, const struct fs_entry *host);
/* Fails unless the share can take a file of that type there. */
int shadows_check_arrival(struct fs *fs, struct node *directory, const char *name, mode_t type);
/* Whether one is named by a path that leads through that directory. */
bool shadows_are_below(const struct fs *fs, const struct guard_path *directory);

/* chown.c. `file` is the node's. */
void chown_open(struct fs_share *share);
/* From the table to the node, and back. */
void chown_recall(struct fs *fs, struct node *node, const struct statx *file);
int chown_remember(struct fs *fs, const struct node *node, const struct statx *file);
int chown_set(struct fs *fs, struct node *node, const struct fuse_setattr_in *in);
/* Gives what the request has made to its caller, in `entry` too. */
void chown_made(struct fs_request *request, const struct statx *file, struct fuse_entry_out *entry);

/* mounts.c */
void mounts_remove(struct fs *fs, struct fs_share *share);
/* Takes over `fd`, the share's new directory, or -1 for a single file. */
int mounts_renew(struct fs *fs, struct fs_share *share, int fd, const struct statx *file);
/* Sees whether its path still leads to it. No descriptor of the cache outlasts this. */
void mounts_follow(struct fs *fs, struct fs_share *share);
void mounts_look_soon(struct fs *fs, struct fs_share *share);
/* Follows those whose time has come. */
void mounts_look(struct fs *fs);

/* judged.c */
int judged_may_truncate(struct fs *fs, struct node *node, enum guard_kind kind, uint64_t size);
/* Returns the number of bytes. change_done follows. */
int judged_write(struct fs_request *request);

/* pointers.c */
bool pointer_is(const struct fs *fs, const struct node *node);
/* These two may replace the bytes. */
void pointer_to_guest(const struct fs *fs, const struct node *node, struct guard_content *content);
void pointer_to_host(const struct fs *fs, const struct node *node, struct guard_content *content);
/* What the guest reads in it. It fails for a file that is too large to be one. */
int pointer_read(struct fs *fs, struct node *node, struct guard_content *content);
int pointer_may_remove(struct fs *fs, struct node *directory, const struct guard_path *path);

/* watch.c */
int watch_init(struct fs *fs, struct error *err);
void watch_begin(struct fs *fs);
void watch_add(struct fs *fs, struct node *directory);
void watch_remove(struct fs *fs, struct node *directory);
/* Takes in all that the host has changed up to now. */
void watch_catch_up(struct fs *fs);
/* Whether the guest may have notices still to take in. */
bool watch_is_behind(const struct fs *fs);
/* What inotify says of that entry, or node, before the request ends is the request's own doing. */
void watch_touch(struct fs_request *request, const struct node *directory, const char *name);
/* Of a share's top: nothing in it may be kept; or it is back, and all in it is new. */
void watch_report_lost(struct fs *fs, struct node *top);
void watch_report_found(struct fs *fs, struct node *top);
void watch_deliver(struct fs *fs);
/* Answers the requests that wait on this queue. */
void watch_stop(struct fs *fs, unsigned queue);
void watch_restart(struct fs *fs, bool enabled);

/* state.c */
void fs_save(struct device *device, struct buffer *state);
int fs_load(struct device *device, struct buffer *state, struct error *err);

/* channel.c */
int channel_receive_setup(struct fs *fs, struct confine_grants *grants, struct error *err);
void channel_begin(struct fs *fs);
/* Between requests: takes in other shares, if the supervisor has said that there are any. */
void channel_take_news(struct fs *fs);
void channel_renew(struct fs *fs, unsigned share);
int channel_reopen(struct fs *fs, unsigned share, int flags);
/* FS_REFUSED, FS_UNKEPT or FS_HELD. If the supervisor is behind, the line in the log must do. */
void channel_tell_refusal(int channel, enum fs_message_kind kind, const char *line);
void channel_tell_locked(struct fs *fs, const char *path, bool waits);
int channel_ask(struct fs *fs, const struct fs_message *question);
/* FS_SET_MODE or FS_SET_TIMES. */
int channel_change(struct fs *fs, const struct node *node, struct fs_message *question);
