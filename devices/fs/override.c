/*
 * Root in the guest passes over modes, as tar and rm expect of it, while this process has no such
 * right. But it owns the files, so where a mode is in the way it lifts it for the one request. The
 * guest's kernel has checked the caller's permission, and the guest could as well have used chmod.
 */
#include "devices/fs/server.h"

#define LIFTED_MAX 16
#define DEPTH_MAX 128 /* directories above a node that are looked at */

struct lifted {
    unsigned count;
    struct {
        struct node *node;
        mode_t mode;
    } items[LIFTED_MAX];
};

static void lift(struct fs *fs, struct lifted *lifted, struct node *node, mode_t needed)
{
    struct statx file;

    if (node->held && S_ISDIR(node->mode))
        needed = S_IRWXU; /* a host's file below it may have to be copied in */
    if (lifted->count == LIFTED_MAX || node->role != NODE_HOST ||
        (fs->shares[node->share].holds_all && !node->held) || node_stat(fs, node, &file) < 0 ||
        (file.stx_mode & needed) == needed)
        return;
    node->mode = file.stx_mode;
    if (!S_ISDIR(node->mode) && node->mode & (S_ISUID | S_ISGID))
        return; /* they could not be put back */
    if (change_lift(fs, node, file.stx_mode | needed) < 0)
        return;
    node->holders++;
    lifted->items[lifted->count].node = node;
    lifted->items[lifted->count++].mode = file.stx_mode;
}

static void lift_path(struct fs *fs, struct lifted *lifted, struct node *node, bool itself)
{
    struct node *above[DEPTH_MAX];
    unsigned count = 0;

    for (struct node *at = node->parent; at && count < DEPTH_MAX; at = at->parent)
        above[count++] = at;
    while (count)
        lift(fs, lifted, above[--count], S_IXUSR);
    if (itself)
        lift(fs, lifted, node, S_ISDIR(node->mode) ? S_IRWXU : S_IRUSR | S_IWUSR);
}

/* A directory that moves has its ".." rewritten, and the guard looks into it. */
static void lift_moved(struct fs *fs, struct lifted *lifted, struct node *parent, const char *name)
{
    struct fs_entry entry;
    struct node *moved;

    if (view_find(fs, parent, name, &entry) == 0 && S_ISDIR(entry.file.stx_mode) &&
        (moved = node_find_at(fs, &entry)))
        lift(fs, lifted, moved, S_IRWXU);
}

/* For a rename's target directory, or a link's source. */
static void lift_second_node(struct fs_request *request, struct lifted *lifted, bool renames)
{
    struct fs *fs = request->fs;
    struct node *second =
        id_table_find(&fs->nodes, renames ? request->in.rename.newdir : request->in.link.oldnodeid);

    if (!second || second->share != request->node->share)
        return;
    lift_path(fs, lifted, second, renames);
    if (renames) {
        lift_moved(fs, lifted, request->node, request->strings[0]);
        lift_moved(fs, lifted, second, request->strings[1]);
    }
}

int fs_run_as_root(struct fs_request *request, fs_handler *handler, bool lift_node)
{
    struct fs *fs = request->fs;
    struct lifted lifted;
    int result = handler(request);

    /* The guard takes a directory that it cannot look into for a repository, and refuses. */
    if ((result != -EACCES && result != -EPERM) || !request->node || fs->is_exact ||
        fs->shares[request->node->share].read_only)
        return result;
    lifted.count = 0;
    lift_path(fs, &lifted, request->node, lift_node);
    if (handler == fs_rename || handler == fs_link)
        lift_second_node(request, &lifted, handler == fs_rename);
    if (lifted.count)
        result = handler(request);
    while (lifted.count--) {
        change_lift(fs, lifted.items[lifted.count].node, lifted.items[lifted.count].mode);
        node_drop_holder(fs, lifted.items[lifted.count].node);
    }
    return result;
}
