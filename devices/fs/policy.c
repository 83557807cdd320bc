/* Puts the server's questions to the guard, which knows paths and not nodes. */
#include <string.h>

#include "base/clock.h"
#include "devices/fs/server.h"

bool policy_hides(struct fs *fs, const struct node *directory, const char *name)
{
    struct guard_path path;

    if (!fs->guard.hides || directory->role != NODE_HOST)
        return false;
    return node_path(fs, directory, name, &path) < 0 ||
           guard_covers(&fs->guard, GUARD_HIDDEN, &path);
}

struct fs_mount_point *policy_mount_point(struct fs *fs, const struct node *directory,
                                          const char *name, struct fs_mount_point *after)
{
    struct guard_path path;

    for (struct fs_mount_point *point = after ? after + 1 : fs->mount_points;
         point < fs->mount_points + fs->mount_point_count; point++)
        if (point->share == directory->share && (!name || !strcmp(name, point->name)) &&
            node_path(fs, directory, NULL, &path) == 0 &&
            !strcmp(guard_path_relative(&path), point->directory))
            return point;
    return NULL;
}

/* The host may make or configure a repository at any time, so each finding lasts a second. */
static int survey(struct fs *fs, struct node *directory)
{
    uint64_t now = clock_ns();
    struct guard_path path;

    if (now >= fs->survey_expiry) {
        fs->survey_expiry = now + NS_PER_S;
        fs->survey_round++;
    }
    for (; (fs->guard.git || fs->guard.autorun) && directory; directory = directory->parent) {
        if (directory->surveyed == fs->survey_round || !S_ISDIR(directory->mode) || directory->held)
            continue;

        int result = node_path(fs, directory, NULL, &path);
        if (result < 0 || (result = guard_survey(&fs->guard, &path)) < 0)
            return result;
        directory->surveyed = fs->survey_round;
    }
    return 0;
}

int policy_path(struct fs *fs, struct node *directory, const char *name, struct guard_path *path)
{
    if (directory->role != NODE_HOST)
        return -EPERM;
    if (name && policy_mount_point(fs, directory, name, NULL))
        return -EBUSY;

    /* What is held back is judged when it is applied. */
    int result = fs->shares[directory->share].holds_all
                     ? 0
                     : survey(fs, name ? directory : directory->parent);
    return result < 0 ? result : node_path(fs, directory, name, path);
}

int policy_may_create(struct fs *fs, struct node *directory, const char *name, mode_t type,
                      const char *link_target)
{
    struct guard_path path;
    int result = policy_path(fs, directory, name, &path);

    return result < 0 ? result : guard_may_create(&fs->guard, &path, type, link_target);
}

int policy_may_change(struct fs *fs, struct node *node, bool keeps_content)
{
    struct guard_path path;

    if (fs->shares[node->share].read_only)
        return -EROFS;
    if (node->role == NODE_SINGLE_FILE || (node->role == NODE_HOST && node->held))
        return GUARD_FREE;
    if (node->covered)
        return -ESTALE;

    int held = fs->shares[node->share].holds_all && node->role == NODE_HOST;
    if (!held && node->parent)
        held = holding_covers(fs, node->parent, node->name, node->mode);
    if (held)
        return held < 0 ? held : holding_take(fs, node, keeps_content);

    int result = policy_path(fs, node, NULL, &path);
    /* Nobody can give a guarded file a second name, so one that has lost its own is harmless. */
    if (!node->parent && !LIST_EMPTY(&node->handles))
        return GUARD_FREE;
    return result < 0 || S_ISDIR(node->mode) ? result : guard_may_change(&fs->guard, &path);
}
