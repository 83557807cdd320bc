/* From nodes to descriptors, through a bounded cache of open directories. */
#include <fcntl.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "devices/fs/server.h"

/* How long a directory that the host has moved unnoticed, or wants to unmount, stays open. */
#define CACHE_LIFE_NS (500 * NS_PER_MS)

int fs_stat(int directory, const char *name, struct statx *file)
{
    return fs_result(file_examine(directory, name, file));
}

int fs_reopen(struct fs *fs, int fd, mode_t mode, int flags)
{
    char number[16];

    if (!S_ISREG(mode) && !S_ISDIR(mode))
        return -ENXIO;
    snprintf(number, sizeof(number), "%d", fd);
    /* Without O_NONBLOCK, a lease on the host would hold up every share. */
    int opened = fs_result(openat(fs->own_fds, number, flags | O_NONBLOCK | O_CLOEXEC));
    if (opened >= 0 && S_ISREG(mode))
        fcntl(opened, F_SETFL, 0); /* with it, the ring would not wait for the disk */
    return opened;
}

void fs_cache_begin(struct fs *fs)
{
    if (!fs->cache.expiry)
        fs->cache.expiry = clock_ns() + CACHE_LIFE_NS;
}

void fs_cache_drop_other(struct fs *fs, const struct node *node)
{
    if (!node || !node->cache_slot)
        return;
    if (fs->cache.slots[node->cache_slot].other > 0)
        close(fs->cache.slots[node->cache_slot].other);
    fs->cache.slots[node->cache_slot].other = 0;
}

void fs_cache_drop(struct fs *fs, struct node *node)
{
    if (!node->cache_slot)
        return;
    fs_cache_drop_other(fs, node);
    fd_close(&fs->cache.slots[node->cache_slot].fd);
    fs->cache.slots[node->cache_slot].node = NULL;
    node->cache_slot = 0;
}

void fs_cache_clear(struct fs *fs)
{
    for (unsigned i = 1; i <= fs->cache.highest; i++)
        if (fs->cache.slots[i].node)
            fs_cache_drop(fs, fs->cache.slots[i].node);
    fs_close_streams(fs);
    for (unsigned i = 0; i < fs->share_count; i++)
        fs->shares[i].store_use = STORE_UNKNOWN;
    fs->cache.expiry = 0;
    fs->cache.hand = fs->cache.highest = fs->cache.last_used = 0;
}

static void cache_add(struct fs *fs, struct node *node, int fd)
{
    do
        fs->cache.hand = fs->cache.hand % (fs->cache.size - 1) + 1;
    while (fs->cache.hand == fs->cache.last_used);

    if (fs->cache.slots[fs->cache.hand].node)
        fs_cache_drop(fs, fs->cache.slots[fs->cache.hand].node);
    fs->cache.highest = MAX(fs->cache.highest, fs->cache.hand);
    fs->cache.slots[fs->cache.hand].node = node;
    fs->cache.slots[fs->cache.hand].fd = fd;
    node->cache_slot = (uint16_t)fs->cache.hand;
}

/* Passes on `result`, unless the name has led to another file than the node's, or to none. */
static int verify(const struct fs *fs, const struct node *node, int result,
                  const struct statx *file)
{
    if (result == -ENOENT || result == -ENOTDIR || result == -ELOOP)
        return -ESTALE;
    return result < 0 || node_is(fs, node, file) ? result : -ESTALE;
}

int node_open_path(struct fs *fs, const struct node *node, bool held)
{
    struct guard_root root = fs->shares[node->share].root;
    struct guard_path path;
    int result = node_path(fs, node, NULL, &path);

    if (held)
        root.fd = fs->shares[node->share].store.new;
    path.root = &root;
    return result ?: guard_path_open(&path, O_PATH);
}

static int open_directory(struct fs *fs, const struct node *node)
{
    if (node->parent && node->parent->cache_slot && node->parent->held == node->held)
        return fs_result(openat(fs->cache.slots[node->parent->cache_slot].fd, node->name,
                                O_PATH | O_NOFOLLOW | O_CLOEXEC));
    return node_open_path(fs, node, node->held);
}

int node_directory(struct fs *fs, struct node *node)
{
    struct statx file;

    if (!S_ISDIR(node->mode))
        return -ENOTDIR;
    if (node->role != NODE_HOST)
        return -EPERM;
    if (node->removed)
        return -ENOENT;
    fs_cache_begin(fs);
    if (node == fs->shares[node->share].node)
        return fs->shares[node->share].root.fd;
    if (!node->cache_slot) {
        AUTO_CLOSE int fd = open_directory(fs, node);
        int result = verify(fs, node, fd < 0 ? fd : fs_stat(fd, "", &file), &file);

        if (result < 0)
            return result;
        cache_add(fs, node, fd_take(&fd));
    }
    fs->cache.last_used = node->cache_slot;
    return fs->cache.slots[node->cache_slot].fd;
}

static int open_other(struct fs *fs, const struct node *node)
{
    AUTO_CLOSE int fd = node_open_path(fs, node, !node->held);
    struct statx file;

    if (fd == -EMFILE || fd == -ENFILE || fd == -ENOMEM)
        return fd;
    return fs_stat(fd, "", &file) == 0 && S_ISDIR(file.stx_mode) ? fd_take(&fd) : -ENOENT;
}

int node_layer(struct fs *fs, struct node *node, bool held)
{
    const struct fs_share *share = &fs->shares[node->share];
    int own = node_directory(fs, node);

    if (own < 0 || held == node->held)
        return own;
    if (node == share->node)
        return share->store.new < 0 ? -ENOENT : share->store.new;
    if (!fs->cache.slots[node->cache_slot].other)
        fs->cache.slots[node->cache_slot].other = open_other(fs, node);
    return fs->cache.slots[node->cache_slot].other;
}

static int parent_directory(struct fs *fs, const struct node *node)
{
    return node->parent ? node_layer(fs, node->parent, node->held) : -ESTALE;
}

static int open_by_name(struct fs *fs, struct node *node, struct statx *file)
{
    bool is_directory = S_ISDIR(node->mode);
    int directory = is_directory ? node_directory(fs, node) : parent_directory(fs, node);

    if (directory < 0)
        return is_directory ? directory : verify(fs, node, directory, file);

    AUTO_CLOSE int fd =
        fs_result(is_directory ? fcntl(directory, F_DUPFD_CLOEXEC, 0)
                               : openat(directory, node->name, O_PATH | O_NOFOLLOW | O_CLOEXEC));
    int result = verify(fs, node, fd < 0 ? fd : fs_stat(fd, "", file), file);
    return result < 0 ? result : fd_take(&fd);
}

static int with_attributes(int opened, struct statx *file)
{
    AUTO_CLOSE int fd = opened;
    int result = fd < 0 ? fd : fs_stat(fd, "", file);

    return result < 0 ? result : fd_take(&fd);
}

int node_open(struct fs *fs, struct node *node, int flags, struct statx *file)
{
    if (node->role == NODE_SINGLE_FILE)
        return with_attributes(channel_reopen(fs, node->share, flags), file);

    AUTO_CLOSE int fd = open_by_name(fs, node, file);
    if (fd == -ESTALE && !LIST_EMPTY(&node->handles))
        fd = with_attributes(fs_result(fcntl(LIST_FIRST(&node->handles)->fd, F_DUPFD_CLOEXEC, 0)),
                             file);
    if (fd < 0)
        return fd;
    return flags == O_PATH ? fd_take(&fd) : fs_reopen(fs, fd, node->mode, flags);
}

int node_stat_by_name(struct fs *fs, struct node *node, struct statx *file)
{
    bool is_open = node->cache_slot || node == fs->shares[node->share].node;
    int directory = is_open ? node_directory(fs, node) : parent_directory(fs, node);
    int result = directory < 0 ? directory : fs_stat(directory, is_open ? "" : node->name, file);

    return verify(fs, node, result, file);
}

int node_stat(struct fs *fs, struct node *node, struct statx *file)
{
    if (node->role == NODE_SINGLE_FILE) {
        AUTO_CLOSE int fd = node_open(fs, node, O_PATH, file);

        return MIN(fd, 0);
    }
    if (!LIST_EMPTY(&node->handles))
        return fs_stat(LIST_FIRST(&node->handles)->fd, "", file);
    if (node->role == NODE_HOST && !node->removed)
        return node_stat_by_name(fs, node, file);
    *file = (struct statx){.stx_ino = node->removed ? node->inode.key : ~node->id,
                           .stx_mode = node->mode,
                           .stx_nlink = node->removed ? 0 : 2};
    return 0;
}
