/*
 * FUSE_SYNCFS: what the guest has changed reaches the host's disk, and where possible nothing else
 * does. The server remembers the nodes, and syncs each through the ring. For more than it
 * remembers, or one that it can no longer open, it syncs that node's whole filesystem instead.
 *
 * A round syncs all that was changed before it began. A request that comes during one waits for
 * the next.
 */
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "devices/fs/server.h"

#define ENTRY_SIZE sizeof(struct node *)

int sync_init(struct fs *fs, struct error *err)
{
    fs->sync.thread_ended = eventfd(0, EFD_CLOEXEC);
    if (fs->sync.thread_ended < 0)
        return error_errno(err, "cannot make an eventfd");
    return 0;
}

static void push(struct buffer *queue, struct node *node)
{
    node->holders++;
    buffer_append(queue, &node, ENTRY_SIZE);
}

/* The caller drops the holder. */
static struct node *pop(struct buffer *queue)
{
    struct node *node;

    memcpy(&node, buffer_bytes(queue), ENTRY_SIZE);
    buffer_drop(queue, ENTRY_SIZE);
    return node;
}

/* The highest directory of the share that is on the node's filesystem. */
static struct node *top_of(struct fs *fs, struct node *node)
{
    struct node *top = S_ISDIR(node->mode) ? node : node->parent;

    if (node->held)
        return fs->shares[node->share].store_node;
    if (!top || top->removed)
        return fs->shares[node->share].node;
    while (top->parent && top->parent->device == top->device)
        top = top->parent;
    return top;
}

void sync_note_filesystem(struct fs *fs, struct node *node)
{
    struct node *top = top_of(fs, node);

    if (!top->filesystem_unsynced)
        push(&fs->sync.filesystems, top);
    top->filesystem_unsynced = true;
}

/* Temporary files come and go in any number. */
static bool make_room(struct fs *fs)
{
    struct buffer *files = &fs->sync.files;

    if (files->length < FS_UNSYNCED_MAX * ENTRY_SIZE)
        return true;
    for (size_t left = files->length / ENTRY_SIZE; left; left--) {
        struct node *node = pop(files);

        node->unsynced = node->unsynced && !node->removed;
        if (node->unsynced)
            push(files, node);
        node_drop_holder(fs, node);
    }
    return files->length < FS_UNSYNCED_MAX * ENTRY_SIZE;
}

void sync_note(struct fs *fs, struct node *node)
{
    if (node->held) /* the records of what it replaces must be there too */
        return sync_note_filesystem(fs, node);
    if (!S_ISREG(node->mode) && !S_ISDIR(node->mode))
        node = node->parent; /* it cannot be opened, and has no data */
    if (!node || node->unsynced || node->removed || node->role == NODE_ROOT ||
        node->role == NODE_MOUNT_POINT || fs->shares[node->share].read_only ||
        top_of(fs, node)->filesystem_unsynced)
        return;
    if (node->role != NODE_SINGLE_FILE && !make_room(fs))
        return sync_note_filesystem(fs, node);
    node->unsynced = true;
    push(&fs->sync.files, node);
}

void sync_forget_all(struct fs *fs)
{
    struct fs_syncer *sync = &fs->sync;
    struct buffer *queues[] = {&sync->files, &sync->filesystems, &sync->round_files};

    for (size_t i = 0; i < ARRAY_SIZE(queues); i++) {
        while (queues[i]->length) {
            struct node *node = pop(queues[i]);

            node->unsynced = node->filesystem_unsynced = false;
            node_drop_holder(fs, node);
        }
    }
    sync->round_filesystems = 0;
}

/* EINVAL comes from a filesystem that has nothing to sync. */
static void take_result(struct fs *fs, int result)
{
    if (result >= 0 || result == -EINVAL)
        return;
    log_limited("fs: cannot sync a share to the host's disk: %s", strerrordesc_np(-result));
    fs->sync.result = result;
}

static void advance(struct fs *fs);

static void job_ended(struct loop_op *op, int result)
{
    struct fs_sync_job *job = container_of(op, struct fs_sync_job, op);
    struct fs *fs = TAKE(job->fs);

    fd_close(&job->fd);
    fs->sync.busy--;
    take_result(fs, result);
    advance(fs);
}

/* Takes over `fd`. */
static struct fs_sync_job *add_job(struct fs *fs, int fd)
{
    struct fs_sync_job *job = fs->sync.jobs;

    while (job->fs)
        job++;
    *job = (struct fs_sync_job){.op.complete = job_ended, .fs = fs, .fd = fd};
    fs->sync.busy++;
    return job;
}

static void start_file(struct fs *fs, struct node *node)
{
    bool is_wanted = node->unsynced && !node->removed && !top_of(fs, node)->filesystem_unsynced;
    struct statx file;

    node->unsynced = false;
    if (!is_wanted || fs->shares[node->share].is_gone)
        return;

    int fd = node_open(fs, node, O_RDONLY, &file);
    if (fd >= 0)
        io_uring_prep_fsync(loop_prepare(&fs->device.loop, &add_job(fs, fd)->op), fd, 0);
    else if (node->role == NODE_HOST)
        sync_note_filesystem(fs, node);
    else if (fd != -ENOENT)
        take_result(fs, fd);
}

/* The ring has no syncfs. An eventfd cannot carry a 0, so this sends one more than the errno. */
static void *run_syncfs(void *argument)
{
    const struct fs_sync_job *job = argument;
    int ended = job->fs->sync.thread_ended;

    eventfd_write(ended, 1 + (eventfd_t)(syncfs(job->fd) < 0 ? errno : 0));
    return NULL;
}

static void thread_ended(struct loop_op *op, int result)
{
    const struct fs_syncer *sync = &container_of(op, struct fs_sync_job, op)->fs->sync;

    pthread_join(sync->thread, NULL);
    job_ended(op, result < 0 ? result : 1 - (int)sync->thread_result);
}

static void start_filesystem(struct fs *fs, struct node *top)
{
    struct fs_syncer *sync = &fs->sync;
    struct statx file;

    top->filesystem_unsynced = false;
    if (fs->shares[top->share].is_gone)
        return;

    int fd = top->held ? fs_reopen(fs, fs->shares[top->share].store.top, S_IFDIR, O_RDONLY)
                       : node_open(fs, top, O_RDONLY, &file);
    if (fd < 0)
        fd = node_open(fs, fs->shares[top->share].node, O_RDONLY, &file);
    if (fd < 0)
        return take_result(fs, fd);

    struct fs_sync_job *job = add_job(fs, fd);
    int failure = pthread_create(&sync->thread, NULL, run_syncfs, job);
    struct io_uring_sqe *sqe = loop_prepare(&fs->device.loop, &job->op);
    if (failure) { /* the others must wait, then */
        take_result(fs, fs_result(syncfs(fd)));
        return io_uring_prep_fsync(sqe, fd, 0);
    }
    job->op.complete = thread_ended;
    sync->thread_vector = (struct iovec){&sync->thread_result, sizeof(sync->thread_result)};
    io_uring_prep_readv(sqe, sync->thread_ended, &sync->thread_vector, 1, 0);
}

static void begin_round(struct fs_syncer *sync)
{
    struct buffer empty = sync->round_files;

    sync->round_files = sync->files;
    sync->files = empty;
    sync->round_filesystems = SIZE_MAX;
    sync->result = 0;
    for (struct fs_request *request; (request = LIST_FIRST(&sync->waiting));) {
        LIST_REMOVE(request, peers);
        LIST_INSERT_HEAD(&sync->served, request, peers);
    }
}

/* Starts what the round can do now: first its files, then one filesystem at a time. */
static void start_jobs(struct fs *fs)
{
    struct fs_syncer *sync = &fs->sync;

    while (sync->round_files.length && sync->busy < FS_SYNC_JOBS) {
        struct node *node = pop(&sync->round_files);

        start_file(fs, node);
        node_drop_holder(fs, node);
    }
    if (sync->busy)
        return;
    sync->round_filesystems = MIN(sync->round_filesystems, sync->filesystems.length / ENTRY_SIZE);
    for (; sync->round_filesystems && !sync->busy; sync->round_filesystems--) {
        struct node *top = pop(&sync->filesystems);

        start_filesystem(fs, top);
        node_drop_holder(fs, top);
    }
}

static void advance(struct fs *fs)
{
    struct fs_syncer *sync = &fs->sync;

    for (;;) {
        start_jobs(fs);
        if (sync->busy)
            return;
        for (struct fs_request *request; (request = LIST_FIRST(&sync->served));) {
            LIST_REMOVE(request, peers);
            fs_finish(request, sync->result);
        }
        if (LIST_EMPTY(&sync->waiting))
            return;
        begin_round(sync);
    }
}

int fs_syncfs(struct fs_request *request)
{
    LIST_INSERT_HEAD(&request->fs->sync.waiting, request, peers);
    advance(request->fs);
    return FS_PENDING;
}
