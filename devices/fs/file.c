/*
 * Open files. Their data moves between the host's kernel and guest memory with no copy here,
 * except for the few files of judged.c.
 */
#include <fcntl.h>
#include <linux/falloc.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "devices/fs/server.h"

/* The ring hands a buffered write to a worker thread, which costs more than copying this much. */
#define DIRECT_WRITE_MAX (128 * KIB)
#define COPY_MAX (16 * MIB) /* in one request, during which no other is served */

void fs_drop_handle(struct fs *fs, struct handle *handle)
{
    if (--handle->holders)
        return;
    LIST_REMOVE(handle, siblings);
    close(handle->fd);
    node_drop_holder(fs, handle->node);
    free(handle);
}

static void release(struct fs *fs, struct handle *handle)
{
    id_table_remove(&fs->handles, handle->id);
    fs_drop_handle(fs, handle);
}

int fs_release(struct fs_request *request)
{
    const struct handle *handle = request->handle;

    if (handle->writable && handle->node->held)
        holding_note_change(request->fs, handle->node);
    else if (handle->writable)
        watch_touch(request, handle->node, NULL);
    release(request->fs, request->handle);
    return 0;
}

void fs_release_files(struct fs *fs, const struct fs_share *share)
{
    for (uint32_t i = 1; i < fs->handles.end; i++) {
        struct handle *handle = fs->handles.slots[i].item;

        if (handle && (!share || share == &fs->shares[handle->node->share]))
            release(fs, handle);
    }
}

int fs_check_room(const struct fs *fs)
{
    if (fs->handles.count + fs->locks.sets.count < fs->handle_limit)
        return 0;
    log_limited("fs: the guest has %u shared files open or locked, which is half of `ulimit -Hn`",
                fs->handle_limit);
    return -ENFILE;
}

/* Takes over `fd`. */
static void reply_handle(struct fs_request *request, struct node *node, struct handle model,
                         const struct statx *file)
{
    struct handle *handle = must_alloc(sizeof(*handle));
    struct fuse_open_out out = {.open_flags = FOPEN_NOFLUSH};

    *handle = model;
    handle->node = node;
    handle->holders = 1;
    out.fh = handle->id = id_table_add(&request->fs->handles, handle);
    LIST_INSERT_HEAD(&node->handles, handle, siblings);
    node->holders++;
    if (node->version == node_version(file))
        out.open_flags |= FOPEN_KEEP_CACHE;
    node->version = node_version(file);
    fs_reply(request, &out, sizeof(out));
}

/* Another sandbox may have held a change to it back. */
static int check_shown(struct fs *fs, struct node *node)
{
    bool may_differ = node->parent && !node->held && !fs->shares[node->share].holds_all;

    return may_differ && view_overrides(fs, node->parent, node->name) ? -ESTALE : 0;
}

/* What the guest has cached of a name is trusted at any other time, but not at an open. */
static int open_current(struct fs_request *request, struct node *node, int access,
                        struct statx *file)
{
    struct fs *fs = request->fs;

    if (fs->retry.node_id == node->id) {
        AUTO_CLOSE int found = fd_take(&fs->retry.fd);
        int fd = node_open(fs, node, access, file);

        fs->retry.node_id = 0;
        if (fd == -ESTALE && fs_stat(found, "", file) == 0)
            return fs_reopen(fs, found, node->mode, access);
        return fd;
    }

    int fd = node_confirm(fs, node) ?: check_shown(fs, node) ?: node_open(fs, node, access, file);
    if (fd == -EAGAIN && node->held) /* `apply` has a lease on it, as it takes it away */
        fd = -ESTALE;
    if (fd == -ESTALE)
        fs->retry.pid = request->header.pid;
    return fd;
}

/* Fills `model`, and `file` as it is after any truncation. */
static int open_node(struct fs_request *request, struct node *node, uint32_t flags,
                     struct handle *model, struct statx *file)
{
    struct fs *fs = request->fs;
    int access = (int)(flags & O_ACCMODE);
    bool truncates = flags & O_TRUNC;

    if (!S_ISREG(node->mode))
        return S_ISDIR(node->mode) ? -EISDIR : -ENXIO;
    if (node->parent && !node->held && policy_hides(fs, node, NULL))
        return -ESTALE;
    if (access == O_ACCMODE || (truncates && access == O_RDONLY))
        access = O_RDWR;

    int kind = access == O_RDONLY ? GUARD_FREE : policy_may_change(fs, node, !truncates);
    AUTO_CLOSE int fd = kind < 0 ? kind : open_current(request, node, access, file);
    if (fd < 0)
        return fd;
    holding_note_read(fs, node, fd);
    if (truncates) {
        int result = kind ? judged_may_truncate(fs, node, kind, 0) : 0;

        if (result >= 0)
            result = change_file(request, node, fd, 0, UINT64_MAX) ?: fs_result(ftruncate(fd, 0));
        if (change_done(request, result) < 0 || (result = fs_stat(fd, "", file)) < 0)
            return result;
    }
    *model = (struct handle){.fd = fd_take(&fd), .writable = access != O_RDONLY, .kind = kind};
    return 0;
}

int fs_open(struct fs_request *request)
{
    struct handle model;
    struct statx file;
    int result = fs_check_room(request->fs);

    if (result == 0)
        result = open_node(request, request->node, request->in.open.flags, &model, &file);
    if (result == 0 && request->in.open.open_flags & FUSE_OPEN_KILL_SUIDGID)
        owners_clear_set_id(request->fs, request->node);
    if (result == 0)
        reply_handle(request, request->node, model, &file);
    return result;
}

static int create(struct fs_request *request, struct fs_entry *made, int flags,
                  enum guard_kind kind)
{
    struct fs *fs = request->fs;
    struct fuse_entry_out entry;
    mode_t mode = fs_creation_mode(fs, made, S_IFREG | (request->in.create.mode & ALLPERMS));

    owners_begin_making(request);

    AUTO_CLOSE int fd = fs_result(owners_end_making(
        fs, openat(made->fd, made->name ?: ".", flags | O_RDWR | O_CLOEXEC, mode)));
    journal_opened(&request->change, fd);

    int result = change_done(request, fd) < 0 ? fd : fs_stat(fd, "", &made->file);
    if (result < 0 || (result = fs_make_entry(fs, made, &entry)) < 0)
        return result;

    struct node *node = id_table_find(&fs->nodes, entry.nodeid);
    if (made->name)
        sync_note(fs, node);
    chown_made(request, &made->file, &entry);
    fs_reply(request, &entry, sizeof(entry));
    reply_handle(request, node, (struct handle){.fd = fd_take(&fd), .writable = true, .kind = kind},
                 &made->file);
    return 0;
}

int fs_create(struct fs_request *request)
{
    struct fs *fs = request->fs;
    struct fs_entry made = {0};
    int result = fs_check_room(fs) ?: node_confirm(fs, request->node);

    if (result == 0)
        result = fs_begin_creation(request, S_IFREG, NULL, &made);
    if (result >= 0)
        result = create(request, &made, O_CREAT | O_EXCL, result);
    /* The host was quicker. The guest must look at what is there, and check its permissions. */
    if (result == -EEXIST && !(request->in.create.flags & O_EXCL)) {
        fs->retry.pid = request->header.pid;
        return -ESTALE;
    }
    return result;
}

int fs_tmpfile(struct fs_request *request)
{
    struct fs *fs = request->fs;
    struct node *directory = request->node;
    struct fs_entry made = {directory,
                            .held = directory->held || fs->shares[directory->share].holds_all};

    made.fd = fs_check_room(fs)
                  ?: made.held ? holding_directory(fs, directory, NULL)
                               : node_directory(fs, directory);
    return made.fd < 0 ? made.fd : create(request, &made, O_TMPFILE, GUARD_FREE);
}

static void completed(struct loop_op *op, int result)
{
    struct fs_request *request = container_of(op, struct fs_request, op);

    /* Again, for a sync may have begun and ended meanwhile. */
    if (request->header.opcode == FUSE_WRITE || request->header.opcode == FUSE_FALLOCATE)
        sync_note(request->fs, request->handle->node);
    if (result >= 0 && request->header.opcode == FUSE_READ)
        request->written = (uint32_t)result;
    if (result >= 0 && request->header.opcode == FUSE_WRITE)
        fs_reply(request, &(struct fuse_write_out){.size = (uint32_t)result},
                 sizeof(struct fuse_write_out));
    fs_finish(request, change_done(request, MIN(result, 0)));
}

static struct io_uring_sqe *submit(struct fs_request *request)
{
    request->op.complete = completed;
    return loop_prepare(&request->fs->device.loop, &request->op);
}

static bool reply_pointer(struct fs_request *request)
{
    struct guard_content content;

    if (pointer_read(request->fs, request->handle->node, &content) < 0)
        return false;

    size_t start = MIN(request->in.read.offset, content.size);
    fs_reply(request, content.bytes + start, MIN(request->in.read.size, content.size - start));
    free(content.bytes);
    return true;
}

int fs_read(struct fs_request *request)
{
    const struct fuse_read_in *in = &request->in.read;
    struct cursor *data = &request->chain.writable;

    if (in->size > FS_TRANSFER_MAX || in->size > data->left || in->offset > INT64_MAX)
        return -EINVAL;
    if (pointer_is(request->fs, request->handle->node) && reply_pointer(request))
        return 0;
    cursor_limit(data, in->size);
    io_uring_prep_readv(submit(request), request->handle->fd, data->iov, data->count, in->offset);
    return FS_PENDING;
}

/* There is then nothing to do beside it, and a worker would only add its two wake-ups. */
static bool is_alone(struct fs_request *request)
{
    struct fs *fs = request->fs;
    const struct virtq *queue = device_queue(&fs->device, request->queue);

    return virtq_outstanding(queue) == 1U + !!fs->watcher.waiting;
}

int fs_write(struct fs_request *request)
{
    const struct fuse_write_in *in = &request->in.write;
    const struct handle *handle = request->handle;
    struct cursor *data = &request->chain.readable;
    /* The host may be appending too. Dirty pages of a mapping go to their own place. */
    int flags = in->flags & O_APPEND && !(in->write_flags & FUSE_WRITE_CACHE) ? RWF_APPEND : 0;

    if (!handle->writable)
        return -EBADF;
    if (in->size > FS_TRANSFER_MAX || in->size > data->left || in->offset > INT64_MAX)
        return -EINVAL;
    cursor_limit(data, in->size);
    if (handle->kind || pointer_is(request->fs, handle->node)) {
        completed(&request->op, judged_write(request));
        return FS_PENDING;
    }

    int result = change_file(request, handle->node, handle->fd, in->offset, flags ? 0 : in->size);
    if (result < 0)
        return change_done(request, result);
    if (in->write_flags & FUSE_WRITE_KILL_SUIDGID)
        owners_clear_set_id(request->fs, handle->node);
    if (in->size <= DIRECT_WRITE_MAX || flags || is_alone(request))
        completed(&request->op, fs_result(pwritev2(handle->fd, data->iov, (int)data->count,
                                                   (off_t)in->offset, flags)));
    else
        io_uring_prep_writev(submit(request), handle->fd, data->iov, data->count, in->offset);
    return FS_PENDING;
}

static int sync_file(struct fs_request *request, int fd)
{
    bool data_only = request->in.fsync.fsync_flags & FUSE_FSYNC_FDATASYNC;

    io_uring_prep_fsync(submit(request), fd, data_only ? IORING_FSYNC_DATASYNC : 0);
    return FS_PENDING;
}

int fs_fsync(struct fs_request *request)
{
    return sync_file(request, request->handle->fd);
}

int fs_fsyncdir(struct fs_request *request)
{
    struct statx file;

    if (request->node->role != NODE_HOST || request->node->removed)
        return 0;
    request->fd = node_open(request->fs, request->node, O_RDONLY, &file);
    return request->fd < 0 ? request->fd : sync_file(request, request->fd);
}

int fs_fallocate(struct fs_request *request)
{
    const struct fuse_fallocate_in *in = &request->in.fallocate;
    const struct handle *handle = request->handle;

    if (!handle->writable)
        return -EBADF;
    if (handle->kind ||
        in->mode & ~(unsigned)(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE))
        return -EOPNOTSUPP;

    bool destroys = in->mode & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE);
    int result =
        change_file(request, handle->node, handle->fd, in->offset, destroys ? in->length : 0);
    if (result < 0)
        return change_done(request, result);
    io_uring_prep_fallocate(submit(request), handle->fd, (int)in->mode, (off_t)in->offset,
                            (off_t)in->length);
    return FS_PENDING;
}

int fs_lseek(struct fs_request *request)
{
    const struct fuse_lseek_in *in = &request->in.lseek;

    if (in->whence != SEEK_DATA && in->whence != SEEK_HOLE)
        return -EINVAL;

    off_t found = lseek(request->handle->fd, (off_t)in->offset, (int)in->whence);
    if (found < 0)
        return -errno;
    fs_reply(request, &(struct fuse_lseek_out){(uint64_t)found}, sizeof(struct fuse_lseek_out));
    return 0;
}

int fs_copy_file_range(struct fs_request *request)
{
    const struct fuse_copy_file_range_in *in = &request->in.copy;
    const struct handle *to = id_table_find(&request->fs->handles, in->fh_out);
    off_t from_offset = (off_t)in->off_in, to_offset = (off_t)in->off_out;

    if (!to || !to->writable)
        return -EBADF;
    if (to->kind || pointer_is(request->fs, to->node) ||
        pointer_is(request->fs, request->handle->node))
        return -EXDEV; /* the guest's kernel then reads and writes */

    size_t size = MIN(in->len, COPY_MAX);
    int copied = change_file(request, to->node, to->fd, in->off_out, size)
                     ?: fs_result(copy_file_range(request->handle->fd, &from_offset, to->fd,
                                                  &to_offset, size, 0));
    if (change_done(request, copied) < 0)
        return copied;
    fs_reply(request, &(struct fuse_write_out){.size = (uint32_t)copied},
             sizeof(struct fuse_write_out));
    return 0;
}
