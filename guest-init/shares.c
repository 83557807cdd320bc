#include "guest-init/shares.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/paths.h"
#include "guest-init/format_1.h"
#include "guest-init/root.h"
#include "guest-init/scaffold.h"
#include "guest-init/shadows.h"
#include "guest-init/user.h"
#include "proto/json.h"

#define WORKSPACE "/workspace"
#define STAGE "/run/agentvm/shares"

static json_t *for_container; /* the shares, if it mounts them itself */

static const char *place_of(const json_t *share)
{
    return json_get_text(share, "guest");
}

static int compare_depth(const void *left, const void *right)
{
    return (int)strlen(place_of(*(json_t *const *)left)) -
           (int)strlen(place_of(*(json_t *const *)right));
}

/* A shorter path goes first, so that one share can lie inside another. It ends with NULL. */
static json_t **sort_shares(const json_t *shares)
{
    size_t count = json_array_size(shares);
    json_t **sorted = must_alloc((count + 1) * sizeof(json_t *));

    for (size_t i = 0; i < count; i++)
        sorted[i] = json_array_get(shares, i);
    qsort(sorted, count, sizeof(json_t *), compare_depth);
    return sorted;
}

static int set_owner(const char *name, struct error *err)
{
    struct user owner = {0};

    if (name && user_find(&owner, name, err) < 0)
        return -1;
    if ((owner.uid || owner.gid) && chown(STAGE, owner.uid, owner.gid) < 0)
        return error_errno(err, "cannot give the shares to %s", name);
    return 0;
}

static int mount_stage(const json_t *configuration, struct error *err)
{
    static bool is_mounted;

    if (is_mounted)
        return 0;
    if (root_make_dir(AT_FDCWD, STAGE, err) < 0)
        return -1;
    if (mount("agentvm", STAGE, "virtiofs", MS_NODEV, NULL) < 0)
        return error_errno(err, "cannot mount the shares");
    is_mounted = true;
    return set_owner(json_get_text(configuration, "user"), err);
}

static int mount_share(const json_t *share, struct error *err)
{
    AUTO_FREE char *source =
        must_format(STAGE "/%lld", json_integer_value(json_object_get(share, "label")));
    const char *target = place_of(share);
    uint64_t reviewed_since = (uint64_t)json_get_number(share, "reviewed-since");

    if ((reviewed_since && format_1_replay(source, reviewed_since, err) < 0) ||
        root_bind(AT_FDCWD, source, target, err) < 0)
        return -1;
    /* The server refuses writes in any case. This lets programs see that beforehand. */
    if (json_get_flag(share, "read-only") &&
        mount(NULL, target, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NODEV, NULL) < 0)
        return error_errno(err, "cannot make %s read-only", target);
    return 0;
}

/* A submodule's settings lead from its repository to the workspace by a relative path. */
static int link_workspace(const char *alias, struct error *err)
{
    AUTO_FREE char *copy = must_format("%s", alias);

    if (root_make_dir(AT_FDCWD, dirname(copy), err) < 0)
        return -1;
    return symlink(WORKSPACE, alias) < 0 ? error_errno(err, "cannot make %s", alias) : 0;
}

int shares_mount(const json_t *configuration, struct error *err)
{
    AUTO_FREE json_t **shares = sort_shares(json_object_get(configuration, "shares"));

    if (shares[0] && json_object_get(configuration, "container")) {
        for_container = json_incref(json_object_get(configuration, "shares"));
        return mount_stage(NULL, err);
    }
    for (size_t i = 0; shares[i]; i++) {
        if (mount_stage(configuration, err) < 0 || mount_share(shares[i], err) < 0)
            return -1;
        if (!strcmp(place_of(shares[i]), WORKSPACE) &&
            shadows_provide(WORKSPACE, json_object_get(configuration, "shadows"), err) < 0)
            return -1;
    }

    const char *alias = json_get_text(configuration, "alias");
    return alias ? link_workspace(alias, err) : 0;
}

static size_t index_of(const char *target)
{
    size_t index = 0;

    while (index < json_array_size(for_container) &&
           strcmp(json_get_text(json_array_get(for_container, index), "guest"), target) != 0)
        index++;
    return index;
}

const char *shares_source(const char *target)
{
    static char path[sizeof(STAGE) + 24];

    snprintf(path, sizeof(path), STAGE "/%zu", index_of(target));
    return path;
}

bool shares_is_read_only(const char *target)
{
    return json_get_flag(json_array_get(for_container, index_of(target)), "read-only");
}

/* Programs that still use it get errors once the server has dropped it. */
static void unmount_share(const json_t *share)
{
    struct statx top;

    if (statx(AT_FDCWD, place_of(share), AT_STATX_DONT_SYNC, 0, &top) == 0 &&
        makedev(top.stx_dev_major, top.stx_dev_minor) == shares_device())
        umount2(place_of(share), MNT_DETACH);
}

static bool changes(const json_t *share)
{
    return json_get_flag(share, "arrives") || json_get_flag(share, "leaves");
}

/* Whether it stays, while one around it comes or goes. */
static bool must_make_way(json_t **shares, size_t index)
{
    for (size_t i = 0; i < index && !changes(shares[index]); i++)
        if (changes(shares[i]) && paths_is_within(place_of(shares[index]), place_of(shares[i])))
            return true;
    return false;
}

/* `trees` gets a copy of each mount that is taken down only to be put back, or else -1. */
static void take_down(json_t **shares, size_t count, int *trees)
{
    while (count--) {
        trees[count] = must_make_way(shares, count) ? open_tree(AT_FDCWD, place_of(shares[count]),
                                                                OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC)
                                                    : -1;
        if (trees[count] >= 0 || json_get_flag(shares[count], "leaves"))
            unmount_share(shares[count]);
        if (json_get_flag(shares[count], "leaves"))
            scaffold_remove_mount_point(place_of(shares[count]));
    }
}

/* Mounts no more of those that arrive after one has failed, and gives that one's index. */
static size_t put_up(const json_t *change, json_t **shares, size_t count, struct error *err)
{
    AUTO_FREE int *trees = must_alloc((count + 1) * sizeof(*trees));
    size_t failed = count;

    take_down(shares, count, trees);
    for (size_t i = 0; i < count; i++) {
        if (trees[i] >= 0)
            root_attach(trees[i], place_of(shares[i]), &(struct error){0});
        fd_close(&trees[i]);
        if (i < failed && json_get_flag(shares[i], "arrives") &&
            (mount_stage(change, err) < 0 || mount_share(shares[i], err) < 0))
            failed = i;
    }
    return failed;
}

int shares_refit(const json_t *change, struct error *err)
{
    size_t count = json_array_size(json_object_get(change, "shares")), left = 0;
    AUTO_FREE json_t **shares = sort_shares(json_object_get(change, "shares"));
    size_t failed = put_up(change, shares, count, err);

    if (failed == count)
        return 0;
    /* Those that have arrived leave again. */
    for (size_t i = 0; i < count; i++) {
        bool arrives = json_get_flag(shares[i], "arrives");

        if (json_get_flag(shares[i], "leaves") || (arrives && i >= failed))
            continue;
        json_object_del(shares[i], "arrives");
        json_object_set_new(shares[i], "leaves", json_boolean(arrives));
        shares[left++] = shares[i];
    }
    put_up(change, shares, left, err);
    return -1;
}

dev_t shares_device(void)
{
    struct statx root;

    if (statx(AT_FDCWD, STAGE, AT_STATX_DONT_SYNC, 0, &root) < 0)
        return 0;
    return makedev(root.stx_dev_major, root.stx_dev_minor);
}
