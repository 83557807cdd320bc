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
#include "guest-init/format_1.h"
#include "guest-init/root.h"
#include "guest-init/shadows.h"
#include "guest-init/user.h"
#include "proto/json.h"

#define WORKSPACE "/workspace"
#define STAGE "/run/agentvm/shares"

static json_t *for_container; /* the shares, if it mounts them itself */

/* A shorter path goes first, so that one share can lie inside another. */
static int compare_depth(const void *left, const void *right, void *shares)
{
    return (int)strlen(json_get_text(json_array_get(shares, *(const size_t *)left), "guest")) -
           (int)strlen(json_get_text(json_array_get(shares, *(const size_t *)right), "guest"));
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

static int mount_share(const json_t *share, const char *source, struct error *err)
{
    const char *target = json_get_text(share, "guest");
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
    json_t *shares = json_object_get(configuration, "shares");
    size_t count = json_array_size(shares);

    if (!count)
        return 0;
    if (root_make_dir(AT_FDCWD, STAGE, err) < 0)
        return -1;
    if (mount("agentvm", STAGE, "virtiofs", MS_NODEV, NULL) < 0)
        return error_errno(err, "cannot mount the shares");
    if (json_object_get(configuration, "container")) {
        for_container = json_incref(shares);
        return 0;
    }
    if (set_owner(json_get_text(configuration, "user"), err) < 0)
        return -1;

    AUTO_FREE size_t *order = must_alloc(count * sizeof(*order));
    for (size_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof(*order), compare_depth, shares);
    for (size_t i = 0; i < count; i++) {
        const json_t *share = json_array_get(shares, order[i]);
        AUTO_FREE char *source = must_format(STAGE "/%zu", order[i]);

        if (mount_share(share, source, err) < 0)
            return -1;
        if (order[i] == 0 &&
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

dev_t shares_device(void)
{
    struct statx root;

    if (statx(AT_FDCWD, STAGE, AT_STATX_DONT_SYNC, 0, &root) < 0)
        return 0;
    return makedev(root.stx_dev_major, root.stx_dev_minor);
}
