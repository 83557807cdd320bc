/*
 * Decodes a request once, from one table, so that a handler sees only a copy of the right size,
 * names of one component, a node and a handle that exist, and room for its reply.
 */
#include <string.h>

#include "base/fd.h"
#include "devices/fs/locks.h"
#include "devices/fs/notices.h"
#include "devices/fs/server.h"

#define OLDEST_MINOR 31 /* Linux 5.4, the first with virtio-fs */
#define BACKGROUND_MAX 64
#define PAGE_BYTES 4096

#define WANTED                                                                                     \
    (FUSE_ASYNC_READ | FUSE_ATOMIC_O_TRUNC | FUSE_BIG_WRITES | FUSE_AUTO_INVAL_DATA |              \
     FUSE_DO_READDIRPLUS | FUSE_ASYNC_DIO | FUSE_PARALLEL_DIROPS | FUSE_MAX_PAGES |                \
     FUSE_CACHE_SYMLINKS | FUSE_NO_OPENDIR_SUPPORT | FUSE_HANDLE_KILLPRIV_V2 | FUSE_INIT_EXT)

enum trait {
    ON_NODE = 1 << 0,
    ON_HANDLE = 1 << 1,
    CHANGES = 1 << 2, /* is refused in a read-only share */
    CURRENT = 1 << 3, /* must not act on names that the host has changed */
    NO_REPLY = 1 << 4,
    SHOWS_MODE = 1 << 5, /* of its node */
    IN_DIRECTORY = ON_NODE | CHANGES | CURRENT,
};

struct operation {
    fs_handler *handler;
    uint16_t traits;
    uint16_t in_size, out_size;
    const char *strings; /* 'n' for each name, 's' for each other string */
};

static void forget_all(struct fs *fs)
{
    locks_release(fs, NULL);
    sync_forget_all(fs);
    fs_release_files(fs, NULL);
    for (uint32_t i = 1; i < fs->nodes.end; i++)
        if (fs->nodes.slots[i].item)
            node_forget(fs, fs->nodes.slots[i].item, UINT64_MAX);
}

static int init(struct fs_request *request)
{
    const struct fuse_init_in *in = &request->in.init;
    struct fs *fs = request->fs;
    uint32_t more_flags = 0;

    if (in->major != FUSE_KERNEL_VERSION || in->minor < OLDEST_MINOR)
        return -EPROTO;
    if (in->flags & FUSE_INIT_EXT)
        cursor_read(&request->chain.readable, &more_flags, sizeof(more_flags));
    forget_all(fs);
    watch_restart(fs, more_flags & FUSE_HOST_NOTICES >> 32);

    struct fuse_init_out out = {
        .major = FUSE_KERNEL_VERSION,
        .minor = MIN(in->minor, FUSE_KERNEL_MINOR_VERSION),
        .max_readahead = FS_TRANSFER_MAX,
        .flags = in->flags & WANTED,
        .flags2 = (more_flags & FUSE_HOST_NOTICES >> 32) | (fs->is_exact ? FUSE_EXACT >> 32 : 0),
        .max_background = BACKGROUND_MAX,
        .congestion_threshold = BACKGROUND_MAX * 3 / 4,
        .max_write = FS_TRANSFER_MAX,
        .time_gran = 1,
        .max_pages = FS_TRANSFER_MAX / PAGE_BYTES,
    };
    fs_reply(request, &out, sizeof(out));
    return 0;
}

static int end_notices(struct fs_request *request)
{
    watch_restart(request->fs, false);
    return 0;
}

static int destroy(struct fs_request *request)
{
    forget_all(request->fs);
    return end_notices(request);
}

static int forget(struct fs_request *request)
{
    node_forget(request->fs, request->node, request->in.forget.nlookup);
    return 0;
}

static int batch_forget(struct fs_request *request)
{
    struct fuse_forget_one one;

    for (uint32_t left = MIN(request->in.batch_forget.count, FS_TRANSFER_MAX / sizeof(one));
         left && cursor_read(&request->chain.readable, &one, sizeof(one)); left--) {
        struct node *node = id_table_find(&request->fs->nodes, one.nodeid);

        if (node)
            node_forget(request->fs, node, one.nlookup);
    }
    return 0;
}

static int succeed(struct fs_request *request)
{
    (void)request;
    return 0;
}

#define IN(name) sizeof(struct fuse_##name##_in)
#define OUT(name) sizeof(struct fuse_##name##_out)

/* The rest is ENOSYS, on which the guest's kernel stops asking and does the job itself. */
static const struct operation operations[] = {
    [FUSE_INIT] = {init, 0, offsetof(struct fuse_init_in, flags2), OUT(init), ""},
    [FUSE_DESTROY] = {destroy, 0, 0, 0, ""},
    [FUSE_FORGET] = {forget, ON_NODE | NO_REPLY, IN(forget), 0, ""},
    [FUSE_BATCH_FORGET] = {batch_forget, NO_REPLY, IN(batch_forget), 0, ""},
    [FUSE_INTERRUPT] = {succeed, NO_REPLY, 0, 0, ""},
    [FUSE_END_NOTICES] = {end_notices, 0, 0, 0, ""},
    [FUSE_AWAIT_NOTICES] = {fs_await_notices, 0, 0, PAGE_BYTES, ""},
    [FUSE_FLUSH_NOTICES] = {fs_flush_notices, 0, 0, 0, ""},
    [FUSE_SYNCFS] = {fs_syncfs, 0, 0, 0, ""},

    [FUSE_LOOKUP] = {fs_lookup, ON_NODE, 0, OUT(entry), "n"},
    [FUSE_MKNOD] = {fs_mknod, IN_DIRECTORY, IN(mknod), OUT(entry), "n"},
    [FUSE_MKDIR] = {fs_mkdir, IN_DIRECTORY, IN(mkdir), OUT(entry), "n"},
    [FUSE_SYMLINK] = {fs_symlink, IN_DIRECTORY, 0, OUT(entry), "ns"},
    [FUSE_LINK] = {fs_link, IN_DIRECTORY, IN(link), OUT(entry), "n"},
    [FUSE_UNLINK] = {fs_unlink, IN_DIRECTORY, 0, 0, "n"},
    [FUSE_RMDIR] = {fs_rmdir, IN_DIRECTORY, 0, 0, "n"},
    [FUSE_RENAME] = {fs_rename, IN_DIRECTORY, IN(rename), 0, "nn"},
    [FUSE_RENAME2] = {fs_rename, IN_DIRECTORY, IN(rename2), 0, "nn"},
    [FUSE_READDIR] = {fs_readdir, ON_NODE, IN(read), 0, ""},
    [FUSE_READDIRPLUS] = {fs_readdir, ON_NODE, IN(read), 0, ""},
    [FUSE_FSYNCDIR] = {fs_fsyncdir, ON_NODE, IN(fsync), 0, ""},

    [FUSE_GETATTR] = {fs_getattr, ON_NODE | SHOWS_MODE, IN(getattr), OUT(attr), ""},
    [FUSE_SETATTR] = {fs_setattr, ON_NODE | SHOWS_MODE | CURRENT, IN(setattr), OUT(attr), ""},
    [FUSE_READLINK] = {fs_readlink, ON_NODE, 0, 0, ""},
    [FUSE_STATFS] = {fs_statfs, ON_NODE, 0, OUT(statfs), ""},
    [FUSE_GETXATTR] = {fs_getxattr, ON_NODE, IN(getxattr), 0, "s"},
    [FUSE_LISTXATTR] = {fs_listxattr, ON_NODE, IN(getxattr), 0, ""},
    [FUSE_SETXATTR] = {fs_setxattr, ON_NODE | CHANGES | CURRENT, FUSE_COMPAT_SETXATTR_IN_SIZE, 0,
                       "s"},
    [FUSE_REMOVEXATTR] = {fs_removexattr, ON_NODE | CHANGES | CURRENT, 0, 0, "s"},

    [FUSE_OPEN] = {fs_open, ON_NODE | CURRENT, IN(open), OUT(open), ""},
    [FUSE_CREATE] = {fs_create, IN_DIRECTORY, IN(create), OUT(entry) + OUT(open), "n"},
    [FUSE_TMPFILE] = {fs_tmpfile, IN_DIRECTORY, IN(create), OUT(entry) + OUT(open), ""},
    [FUSE_RELEASE] = {fs_release, ON_HANDLE, IN(release), 0, ""},
    [FUSE_READ] = {fs_read, ON_HANDLE, IN(read), 0, ""},
    [FUSE_WRITE] = {fs_write, ON_HANDLE, IN(write), OUT(write), ""},
    [FUSE_FSYNC] = {fs_fsync, ON_HANDLE, IN(fsync), 0, ""},
    [FUSE_FALLOCATE] = {fs_fallocate, ON_HANDLE, IN(fallocate), 0, ""},
    [FUSE_LSEEK] = {fs_lseek, ON_HANDLE, IN(lseek), OUT(lseek), ""},
    [FUSE_COPY_FILE_RANGE] = {fs_copy_file_range, ON_HANDLE, IN(copy_file_range), OUT(write), ""},

    [FUSE_HOST_LOCK] = {fs_lock, ON_NODE, IN(lk), sizeof(uint32_t), ""},
    [FUSE_GETLK] = {fs_getlk, ON_HANDLE, IN(lk), OUT(lk), ""},
};

static int check_name(const char *name)
{
    if (!*name || strchr(name, '/') || !strcmp(name, ".") || !strcmp(name, ".."))
        return -EINVAL;
    return strlen(name) > NAME_MAX ? -ENAMETOOLONG : 0;
}

static int decode_strings(struct fs_request *request, const char *kinds)
{
    char *text = request->fs->text;
    size_t size = request->chain.readable.left;

    if (size > FS_TEXT_MAX)
        return -E2BIG;
    cursor_read(&request->chain.readable, text, size);
    for (unsigned i = 0; kinds[i]; i++) {
        char *end = memchr(text, '\0', size);
        int result = !end ? -EINVAL : kinds[i] == 'n' ? check_name(text) : 0;

        if (result < 0)
            return result;
        request->strings[i] = text;
        size -= (size_t)(end + 1 - text);
        text = end + 1;
    }
    request->rest = text;
    request->rest_size = size;
    return 0;
}

static int decode(struct fs_request *request, const struct operation *operation)
{
    struct fs *fs = request->fs;

    memset(&request->in, 0, sizeof(request->in));
    if (!cursor_read(&request->chain.readable, &request->in, operation->in_size) ||
        request->chain.writable.left < operation->out_size)
        return -EINVAL;
    if (operation->traits & CURRENT)
        watch_catch_up(fs);
    if (operation->traits & ON_NODE) {
        if (!(request->node = id_table_find(&fs->nodes, request->header.nodeid)))
            return -ESTALE;
        request->node->holders++;

        struct fs_share *share = &fs->shares[request->node->share];
        if (share->is_gone && request->node->role != NODE_ROOT && !(operation->traits & NO_REPLY))
            return -ESTALE;
        if (operation->traits & CHANGES && share->read_only)
            return -EROFS;
        if (request->node == share->node)
            mounts_follow(fs, share);
    }
    if (operation->traits & ON_HANDLE) {
        if (!(request->handle = id_table_find(&fs->handles, request->in.handle_id)))
            return -EBADF;
        request->handle->holders++;
    }
    return *operation->strings ? decode_strings(request, operation->strings) : 0;
}

bool fs_reply(struct fs_request *request, const void *bytes, size_t size)
{
    if (!cursor_write(&request->chain.writable, bytes, size))
        return false;
    request->written += (uint32_t)size;
    return true;
}

void fs_finish(struct fs_request *request, int result)
{
    struct fs *fs = request->fs;
    struct fuse_out_header out = {(uint32_t)sizeof(out) + (result < 0 ? 0 : request->written),
                                  result, request->header.unique};
    bool replied = cursor_write(&request->reply_header, &out, sizeof(out));

    if (request->handle)
        fs_drop_handle(fs, request->handle);
    fd_close(&request->fd);
    if (request->touch_count) {
        watch_catch_up(fs);
        LIST_REMOVE(request, peers);
    }
    virtq_push(device_queue(&fs->device, request->queue), request->chain.head,
               replied ? out.len : 0);
    LIST_INSERT_HEAD(&fs->spare, request, peers);
}

void fs_dispatch(struct fs_request *request)
{
    static const struct operation unknown;
    struct fs *fs = request->fs;

    request->node = NULL;
    request->handle = NULL;
    request->fd = -1;
    request->touch_count = request->written = 0;
    request->reply_header = (struct cursor){0};
    if (!cursor_read(&request->chain.readable, &request->header, sizeof(request->header)))
        return fs_finish(request, -EINVAL);

    uint32_t opcode = request->header.opcode;
    const struct operation *operation =
        opcode < ARRAY_SIZE(operations) ? &operations[opcode] : &unknown;
    if (!(operation->traits & NO_REPLY) &&
        !cursor_split(&request->chain.writable, sizeof(struct fuse_out_header),
                      &request->reply_header, request->reply_header_storage))
        return fs_finish(request, -EINVAL);

    int result = operation->handler ? decode(request, operation) : -ENOSYS;
    struct node *node = request->node;
    if (result == 0)
        result = fs_run_as_root(request, operation->handler, !(operation->traits & SHOWS_MODE));
    holding_announce(request);
    if (result != FS_PENDING)
        fs_finish(request, result);
    if (node)
        node_drop_holder(fs, node);
}
