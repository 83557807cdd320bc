/*
 * Attributes. A file's owner is the sandbox's user, or what chown.c says. Of the extended
 * attributes only `user.*` cross, and no set-id bit reaches the host. An exact server, for a
 * container, has no such limits: see owners.c.
 */
#include <fcntl.h>
#include <linux/xattr.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/fd.h"
#include "devices/fs/server.h"

#define BLOCK_BYTES 4096

static uint64_t size_shown(struct fs *fs, struct node *node, const struct statx *file)
{
    struct guard_content content;

    if (!file->stx_size || !pointer_is(fs, node) || pointer_read(fs, node, &content) < 0)
        return file->stx_size;
    free(content.bytes);
    return content.size;
}

void fs_describe(struct fs *fs, struct node *node, const struct statx *file,
                 struct fuse_attr_out *out)
{
    /* A write through another link is reported to that link's directory alone. */
    bool watched = S_ISDIR(node->mode)
                       ? node->watch || node->role != NODE_HOST
                       : node->parent && node->parent->watch && file->stx_nlink == 1;
    bool single = node->role == NODE_SINGLE_FILE;
    struct statx adjusted;

    /* Another sandbox may be in the middle of a write to a live share's store. */
    watched &= !node->held || fs->shares[node->share].holds_all;
    if (S_ISDIR(node->mode)) {
        file = memcpy(&adjusted, file, sizeof(adjusted));
        view_adjust_times(fs, node, &adjusted);
    }
    node->mode = file->stx_mode;
    chown_recall(fs, node, file);
    *out = (struct fuse_attr_out){
        .attr_valid = watched ? FS_WATCHED_LIFE_S : 0,
        .attr_valid_nsec = single ? 0 : FS_UNWATCHED_LIFE_NS,
        .attr = {.ino = node->shown,
                 .size = size_shown(fs, node, file),
                 .blocks = file->stx_blocks,
                 .atime = (uint64_t)file->stx_atime.tv_sec,
                 .mtime = (uint64_t)file->stx_mtime.tv_sec,
                 .ctime = (uint64_t)file->stx_ctime.tv_sec,
                 .atimensec = file->stx_atime.tv_nsec,
                 .mtimensec = file->stx_mtime.tv_nsec,
                 .ctimensec = file->stx_ctime.tv_nsec,
                 .mode = file->stx_mode,
                 .nlink = node->removed ? 0 : file->stx_nlink, /* not its link in the history */
                 .uid = fs->is_exact ? file->stx_uid : node_uid(fs, node),
                 .gid = fs->is_exact ? file->stx_gid : node_gid(fs, node),
                 .blksize = BLOCK_BYTES},
    };
}

int fs_getattr(struct fs_request *request)
{
    struct fs *fs = request->fs;
    const struct handle *handle = id_table_find(&fs->handles, request->in.getattr.fh);
    bool by_handle = request->header.opcode == FUSE_GETATTR && handle &&
                     handle->node == request->node &&
                     request->in.getattr.getattr_flags & FUSE_GETATTR_FH;
    struct fuse_attr_out out;
    struct statx file;
    int result = by_handle ? fs_stat(handle->fd, "", &file) : node_stat(fs, request->node, &file);

    if (result < 0)
        return result;
    fs_describe(fs, request->node, &file, &out);
    fs_reply(request, &out, sizeof(out));
    return 0;
}

/*
 * Seccomp lets this process change only what it has open, since Landlock governs only that. The
 * supervisor changes the rest.
 */
static int apply(struct fs *fs, struct node *node, struct fs_message *change)
{
    struct statx file;
    bool is_open = node->role == NODE_HOST && !LIST_EMPTY(&node->handles);
    AUTO_CLOSE int opened = is_open ? -1 : node_open(fs, node, O_RDONLY, &file);
    int fd = is_open ? LIST_FIRST(&node->handles)->fd : opened;

    if (fd == -EACCES || fd == -ENXIO)
        return channel_change(fs, node, change);
    if (fd < 0)
        return fd;
    if (change->kind == FS_SET_OWNER)
        return fs_result(fchown(fd, change->value, change->group));
    return fs_result(change->kind == FS_SET_MODE ? fchmod(fd, change->value)
                                                 : futimens(fd, change->times));
}

int fs_set_mode(struct fs *fs, struct node *node, mode_t mode)
{
    struct fs_message change;
    /* A directory keeps the set-group-id bit that the host gave it. */
    mode_t allowed = fs->is_exact
                         ? ALLPERMS
                         : ACCESSPERMS | S_ISVTX | (S_ISDIR(node->mode) ? node->mode & S_ISGID : 0);

    if (S_ISLNK(node->mode))
        return -EOPNOTSUPP;
    memset(&change, 0, offsetof(struct fs_message, text));
    change.kind = FS_SET_MODE;
    change.value =
        (node->held ? held_mode((node->mode & S_IFMT) | (mode & ALLPERMS)) : mode) & allowed;
    return apply(fs, node, &change);
}

static int set_owner(struct fs *fs, struct node *node, const struct fuse_setattr_in *in)
{
    struct fs_message change;

    memset(&change, 0, offsetof(struct fs_message, text));
    change.kind = FS_SET_OWNER;
    change.value = in->valid & FATTR_UID ? in->uid : UINT32_MAX;
    change.group = in->valid & FATTR_GID ? in->gid : UINT32_MAX;
    return apply(fs, node, &change);
}

static struct timespec time_of(bool wanted, bool now, uint64_t seconds, uint32_t nanoseconds)
{
    if (!wanted || now)
        return (struct timespec){.tv_nsec = wanted ? UTIME_NOW : UTIME_OMIT};
    return (struct timespec){(time_t)seconds, nanoseconds};
}

static int set_times(struct fs *fs, struct node *node, const struct fuse_setattr_in *in)
{
    struct fs_message change;

    memset(&change, 0, offsetof(struct fs_message, text));
    change.kind = FS_SET_TIMES;
    change.times[0] =
        time_of(in->valid & FATTR_ATIME, in->valid & FATTR_ATIME_NOW, in->atime, in->atimensec);
    change.times[1] =
        time_of(in->valid & FATTR_MTIME, in->valid & FATTR_MTIME_NOW, in->mtime, in->mtimensec);
    return apply(fs, node, &change);
}

static int set_size(struct fs_request *request)
{
    const struct fuse_setattr_in *in = &request->in.setattr;
    struct fs *fs = request->fs;
    const struct handle *handle = in->valid & FATTR_FH ? id_table_find(&fs->handles, in->fh) : NULL;
    struct statx file;
    bool is_open = handle && handle->node == request->node && handle->writable;
    AUTO_CLOSE int opened = is_open ? -1 : node_open(fs, request->node, O_WRONLY, &file);
    int fd = is_open ? handle->fd : opened;
    int result = fd < 0 ? fd : policy_may_change(fs, request->node, true);

    if (result > 0)
        result = judged_may_truncate(fs, request->node, result, in->size);
    if (result >= 0)
        result = change_file(request, request->node, fd, in->size, UINT64_MAX)
                     ?: fs_result(ftruncate(fd, (off_t)in->size));
    return change_done(request, result);
}

/* Git touches each object that it finds it has already, which would copy whole packs. */
static bool is_not_worth_holding(struct fs *fs, const struct node *node, uint32_t valid)
{
    struct guard_path path;

    if (!fs->shares[node->share].holds_all || node->held || valid & FATTR_SIZE)
        return false;
    if (node == fs->shares[node->share].node || !(valid & (FATTR_MODE | FATTR_ATIME | FATTR_MTIME)))
        return true;
    return !(valid & FATTR_MODE) && node_path(fs, node, NULL, &path) == 0 &&
           strstr(path.text, ".git/objects/");
}

int fs_setattr(struct fs_request *request)
{
    const struct fuse_setattr_in *in = &request->in.setattr;
    struct fs *fs = request->fs;
    struct node *node = request->node;

    if (node->role == NODE_ROOT && fs->is_exact)
        return -EPERM;
    if (node->role == NODE_ROOT) {
        fs->uid = in->valid & FATTR_UID ? in->uid : fs->uid;
        fs->gid = in->valid & FATTR_GID ? in->gid : fs->gid;
        return fs_getattr(request);
    }

    if (!fs->is_exact && in->valid & (FATTR_UID | FATTR_GID)) {
        int result = chown_set(fs, node, in);

        if (result < 0 || !(in->valid & (FATTR_SIZE | FATTR_MODE | FATTR_ATIME | FATTR_MTIME)))
            return result ?: fs_getattr(request);
    }
    if (is_not_worth_holding(fs, node, in->valid))
        return fs_getattr(request);

    int result = policy_may_change(fs, node, !(in->valid & FATTR_SIZE) || in->size);
    if (result >= 0 && in->valid & FATTR_SIZE)
        result = fs_run_as_root(request, set_size, true);
    if (result >= 0 && in->valid & FATTR_SIZE && in->valid & FATTR_KILL_SUIDGID)
        owners_clear_set_id(fs, node);

    uint32_t owners = fs->is_exact ? FATTR_UID | FATTR_GID : 0;
    if (result >= 0 && in->valid & (FATTR_MODE | FATTR_ATIME | FATTR_MTIME | owners))
        result = change_file(request, node, -1, 0, 0);
    if (result >= 0 && in->valid & owners)
        result = set_owner(fs, node, in);
    if (result >= 0 && in->valid & FATTR_MODE)
        result = fs_set_mode(fs, node, in->mode);
    if (result >= 0 && in->valid & (FATTR_ATIME | FATTR_MTIME))
        result = set_times(fs, node, in);
    return change_done(request, result) < 0 ? result : fs_getattr(request);
}

int fs_readlink(struct fs_request *request)
{
    struct statx file;
    char target[PATH_MAX];

    if (!S_ISLNK(request->node->mode))
        return -EINVAL;

    AUTO_CLOSE int fd = node_open(request->fs, request->node, O_PATH, &file);
    int length = fd < 0 ? fd : fs_result(readlinkat(fd, "", target, sizeof(target)));
    if (length < 0)
        return length;
    return fs_reply(request, target, (size_t)length) ? 0 : -ENAMETOOLONG;
}

int fs_statfs(struct fs_request *request)
{
    struct fs *fs = request->fs;
    struct statfs host = {.f_bsize = BLOCK_BYTES, .f_namelen = NAME_MAX};
    struct statx file;

    if (request->node->role != NODE_ROOT) {
        AUTO_CLOSE int fd = node_open(fs, request->node, O_PATH, &file);

        if (fd < 0)
            fd = node_open(fs, fs->shares[request->node->share].node, O_PATH, &file);
        if (fd < 0 || fstatfs(fd, &host) < 0)
            return fd < 0 ? fd : -errno;
    }

    struct fuse_kstatfs out = {.blocks = host.f_blocks,
                               .bfree = host.f_bfree,
                               .bavail = host.f_bavail,
                               .files = host.f_files,
                               .ffree = host.f_ffree,
                               .bsize = (uint32_t)host.f_bsize,
                               .namelen = (uint32_t)host.f_namelen,
                               .frsize = (uint32_t)host.f_frsize};
    fs_reply(request, &out, sizeof(out));
    return 0;
}

static bool crosses(const struct fs *fs, const char *name)
{
    return !strncmp(name, XATTR_USER_PREFIX, XATTR_USER_PREFIX_LEN) ||
           (fs->is_exact && !strcmp(name, XATTR_NAME_CAPS));
}

static bool can_have_attributes(const struct node *node)
{
    return S_ISREG(node->mode) || (S_ISDIR(node->mode) && node->role == NODE_HOST);
}

/* A size of 0 asks how much room the value needs. */
static int reply_value(struct fs_request *request, const char *value, size_t size)
{
    struct fuse_getxattr_out out = {.size = (uint32_t)size};

    if (!request->in.getxattr.size)
        return fs_reply(request, &out, sizeof(out)) ? 0 : -EINVAL;
    return size <= request->in.getxattr.size && fs_reply(request, value, size) ? 0 : -ERANGE;
}

int fs_getxattr(struct fs_request *request)
{
    char value[XATTR_SIZE_MAX];
    struct statx file;

    if (!crosses(request->fs, request->strings[0]) || !can_have_attributes(request->node))
        return -ENODATA;

    AUTO_CLOSE int fd = node_open(request->fs, request->node, O_RDONLY, &file);
    int size = fd < 0 ? fd : fs_result(fgetxattr(fd, request->strings[0], value, sizeof(value)));
    return size < 0 ? size : reply_value(request, value, (size_t)size);
}

int fs_listxattr(struct fs_request *request)
{
    char names[XATTR_LIST_MAX];
    struct statx file;
    size_t kept = 0;

    if (!can_have_attributes(request->node))
        return reply_value(request, "", 0);

    AUTO_CLOSE int fd = node_open(request->fs, request->node, O_RDONLY, &file);
    int size = fd < 0 ? fd : fs_result(flistxattr(fd, names, sizeof(names)));
    if (size < 0)
        return size;
    for (size_t at = 0, length; at < (size_t)size; at += length) {
        length = strlen(names + at) + 1;
        if (crosses(request->fs, names + at)) {
            memmove(names + kept, names + at, length);
            kept += length;
        }
    }
    return reply_value(request, names, kept);
}

static int open_to_change_attribute(struct fs_request *request)
{
    struct statx file;
    int result = policy_may_change(request->fs, request->node, true);

    if (result < 0)
        return result;
    if (!crosses(request->fs, request->strings[0]))
        return -EOPNOTSUPP;
    if (!can_have_attributes(request->node))
        return -EPERM;
    result = change_done(request, change_file(request, request->node, -1, 0, 0));
    return result ?: node_open(request->fs, request->node, O_RDONLY, &file);
}

int fs_setxattr(struct fs_request *request)
{
    if (request->in.setxattr.size != request->rest_size)
        return -EINVAL;

    AUTO_CLOSE int fd = open_to_change_attribute(request);
    return fd < 0 ? fd
                  : fs_result(fsetxattr(fd, request->strings[0], request->rest, request->rest_size,
                                        (int)request->in.setxattr.flags));
}

int fs_removexattr(struct fs_request *request)
{
    AUTO_CLOSE int fd = open_to_change_attribute(request);

    return fd < 0 ? fd : fs_result(fremovexattr(fd, request->strings[0]));
}
