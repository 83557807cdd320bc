#include <string.h>
#include <sys/sysmacros.h>

#include "base/log.h"
#include "devices/fs/server.h"

#define DEVICE_SHIFT 50

static uint64_t device_of(const struct statx *file)
{
    return makedev(file->stx_dev_major, file->stx_dev_minor);
}

int node_device_index(struct fs *fs, uint64_t number)
{
    unsigned index = 0;

    while (index < fs->device_count && fs->devices[index] != number)
        index++;
    if (index == FS_DEVICES_MAX)
        return -ENFILE;
    if (index == fs->device_count)
        fs->devices[fs->device_count++] = number;
    return (int)index;
}

static int device_index(struct fs *fs, const struct statx *file)
{
    return node_device_index(fs, device_of(file));
}

uint64_t node_inode_number(unsigned device, uint64_t host_number)
{
    return host_number ^ (uint64_t)device << DEVICE_SHIFT;
}

/* Not for an overlay, whose files are born again when they are first written. */
static uint32_t birth_of(const struct statx *file)
{
    if (!(file->stx_mask & STATX_BTIME) || file->stx_dev_major == 0)
        return 0;
    return (uint32_t)hash_mix((uint64_t)file->stx_btime.tv_sec << 32, file->stx_btime.tv_nsec);
}

uint32_t node_version(const struct statx *file)
{
    uint64_t hash = hash_mix(hash_mix(0, file->stx_ino), file->stx_size);

    hash = hash_mix(hash, (uint64_t)file->stx_ctime.tv_sec << 32 | file->stx_ctime.tv_nsec);
    return (uint32_t)hash | 1;
}

bool node_is(const struct fs *fs, const struct node *node, const struct statx *file)
{
    return node->inode.key == file->stx_ino && fs->devices[node->device] == device_of(file) &&
           !((node->mode ^ file->stx_mode) & S_IFMT) && node->birth == birth_of(file);
}

struct node *node_find(struct fs *fs, unsigned share, const struct statx *file)
{
    struct hash_link *link = NULL;

    while ((link = hash_table_find(&fs->inodes, file->stx_ino, link))) {
        struct node *node = container_of(link, struct node, inode);

        if (node->share == share && node_is(fs, node, file))
            return node;
    }
    return NULL;
}

static void identify(struct fs *fs, struct node *node, const struct statx *file, int device)
{
    node->inode.key = file->stx_ino;
    node->device = (uint16_t)device;
    node->mode = file->stx_mode;
    node->birth = birth_of(file);
    node->version = node_version(file);
    node->indexed = true;
    hash_table_add(&fs->inodes, &node->inode);
}

static struct node *make(struct fs *fs, unsigned share, const struct statx *file, int device)
{
    struct node *node = must_alloc(sizeof(*node));

    node->id = id_table_add(&fs->nodes, node);
    node->share = (uint8_t)share;
    node->shown = file ? node_inode_number((unsigned)device, file->stx_ino) : ~node->id;
    if (file)
        identify(fs, node, file, device);
    return node;
}

struct node *node_make_root(struct fs *fs, enum node_role role, unsigned share,
                            const struct statx *file)
{
    struct node *node = make(fs, share, file, file ? device_index(fs, file) : 0);

    node->role = role;
    node->holders = 1;
    if (!file)
        node->mode = role == NODE_SINGLE_FILE ? S_IFREG : S_IFDIR | 0755;
    return node;
}

static void unindex(struct fs *fs, struct node *node)
{
    if (node->indexed)
        hash_table_remove(&fs->inodes, &node->inode);
    node->indexed = false;
}

int node_become(struct fs *fs, struct node *node, const struct statx *file, bool held)
{
    int device = device_index(fs, file);

    if (device < 0)
        return device;
    unindex(fs, node);
    fs_cache_drop(fs, node);
    identify(fs, node, file, device);
    node->held = held;
    return 0;
}

static void collect(struct fs *fs, struct node *node)
{
    while (node && !node->lookups && !node->holders) {
        struct node *parent = node->parent;

        unindex(fs, node);
        watch_remove(fs, node);
        fs_cache_drop(fs, node);
        id_table_remove(&fs->nodes, node->id);
        free(node->name);
        free(node);
        if ((node = parent))
            node->holders--;
    }
}

void node_forget(struct fs *fs, struct node *node, uint64_t lookups)
{
    node->lookups -= MIN(lookups, node->lookups);
    collect(fs, node);
}

void node_drop_holder(struct fs *fs, struct node *node)
{
    node->holders--;
    collect(fs, node);
}

static bool has_name(const struct node *node, const struct node *directory, const char *name)
{
    return node->parent == directory && !strcmp(node->name, name);
}

/*
 * An open names only a node. So where it may copy one name, each has its own: in review mode, and
 * on the overlay that is a container's root.
 */
struct node *node_find_at(struct fs *fs, const struct fs_entry *entry)
{
    unsigned share = entry->directory->share;
    const struct statx *file = &entry->file;
    struct hash_link *link = NULL;

    bool copies_names = fs->shares[share].holds_all || (fs->is_exact && share == 0);

    if (!copies_names || entry->held || S_ISDIR(file->stx_mode) || file->stx_nlink < 2)
        return node_find(fs, share, file);
    while ((link = hash_table_find(&fs->inodes, file->stx_ino, link))) {
        struct node *node = container_of(link, struct node, inode);

        if (node->share == share && node_is(fs, node, file) &&
            has_name(node, entry->directory, entry->name))
            return node;
    }
    return NULL;
}

static void set_name(struct fs *fs, struct node *node, struct node *directory, const char *name)
{
    struct node *former = node->parent;

    free(node->name);
    node->name = directory ? memcpy(must_alloc(strlen(name) + 1), name, strlen(name) + 1) : NULL;
    node->parent = directory;
    node->covered &= !directory;
    if (directory)
        directory->holders++;
    if (former)
        node_drop_holder(fs, former);
}

int node_rename(struct fs *fs, struct node *node, struct node *directory, const char *name)
{
    if (has_name(node, directory, name))
        return 0;
    if (node == fs->shares[node->share].node)
        return -ELOOP; /* the host has mounted the share inside itself */
    for (const struct node *above = directory; node->holders && above; above = above->parent)
        if (above == node)
            return -ELOOP;
    set_name(fs, node, directory, name);
    return 1;
}

int node_meet(struct fs *fs, const struct fs_entry *entry, struct node **node)
{
    const struct statx *file = &entry->file;

    if (!(*node = node_find_at(fs, entry))) {
        int device = device_index(fs, file);

        if (device < 0 || fs->nodes.count == FS_NODES_MAX) {
            log_limited("fs: the guest holds too many files, or files of too many filesystems");
            return -ENFILE;
        }
        *node = make(fs, entry->directory->share, file, device);
        (*node)->held = entry->held;
    }

    int result = entry->name ? node_rename(fs, *node, entry->directory, entry->name) : 0;
    if (result < 0)
        return result;
    (*node)->lookups++;
    (*node)->moved = false;
    return 0;
}

int node_confirm(struct fs *fs, struct node *node)
{
    struct statx file;
    bool moved = false;

    /* Its handles would keep it within reach, as they must for /proc/PID/fd. */
    if (node->parent && !LIST_EMPTY(&node->handles) &&
        node_stat_by_name(fs, node, &file) == -ESTALE) {
        set_name(fs, node, NULL, NULL);
        return -ESTALE;
    }
    for (; node; node = node->parent) {
        moved |= node->moved;
        node->moved = false;
    }
    return moved ? -ESTALE : 0;
}

void node_unlinked(struct fs *fs, const struct fs_entry *entry, bool is_held_back)
{
    const struct statx *file = &entry->file;
    struct node *node = node_find_at(fs, entry);

    if (!node)
        return;
    if (S_ISDIR(file->stx_mode) || file->stx_nlink == 1) {
        node->removed = true;
        unindex(fs, node);
        watch_remove(fs, node);
        fs_cache_drop(fs, node);
    }
    node->covered |= is_held_back && !node->held;
    if (node->parent && (node->removed || has_name(node, entry->directory, entry->name)))
        set_name(fs, node, NULL, NULL);
}

int node_path(const struct fs *fs, const struct node *node, const char *name,
              struct guard_path *path)
{
    const struct fs_share *share = &fs->shares[node->share];
    char relative[PATH_MAX];
    char *start = relative + sizeof(relative) - 1;

    *start = '\0';
    for (const struct node *at = node; at != share->node; at = at->parent) {
        if (!at->parent)
            return node->removed ? -ENOENT : -ESTALE;

        size_t length = strlen(at->name);
        if ((size_t)(start - relative) <= length)
            return -ENAMETOOLONG;
        if (at != node)
            *--start = '/';
        start = memcpy(start - length, at->name, length);
    }

    int result = guard_path_init(path, &share->root, start);
    return result == 0 && name ? guard_path_append(path, name) : result;
}
