/*
 * The root is entered first, so that each target is found as the container will find it. The
 * guest's own mounts stay underneath, where the sources are reached through a descriptor.
 */
#include "guest-init/container_root.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/fd.h"
#include "guest-init/copy.h"
#include "guest-init/root.h"
#include "guest-init/shares.h"

/* Those of the OCI runtime specification, under "Default Devices" and "Dev symbolic links". */
static const struct {
    const char *path;
    unsigned major, minor;
} devices[] = {
    {"/dev/null", 1, 3},   {"/dev/zero", 1, 5},    {"/dev/full", 1, 7},
    {"/dev/random", 1, 8}, {"/dev/urandom", 1, 9}, {"/dev/tty", 5, 0},
};

static const struct {
    const char *path, *target;
} links[] = {
    {"/dev/fd", "/proc/self/fd"},       {"/dev/stdin", "/proc/self/fd/0"},
    {"/dev/stdout", "/proc/self/fd/1"}, {"/dev/stderr", "/proc/self/fd/2"},
    {"/dev/ptmx", "pts/ptmx"},          {"/dev/core", "/proc/kcore"},
};

static int restrict_mount(const char *target, unsigned long flags, struct error *err)
{
    struct statvfs had;
    unsigned long kept = ST_RDONLY | ST_NOSUID | ST_NODEV | ST_NOEXEC; /* the same bits as MS_ */

    if (flags &&
        (statvfs(target, &had) < 0 ||
         mount(NULL, target, NULL, MS_REMOUNT | MS_BIND | flags | (had.f_flag & kept), NULL) < 0))
        return error_errno(err, "cannot set the options of %s", target);
    return 0;
}

static int mount_filesystem(const struct container_mount *item, struct error *err)
{
    AUTO_CLOSE int covered = item->copies_up ? open(item->target, O_PATH | O_CLOEXEC) : -1;

    if (root_make_dir(AT_FDCWD, item->target, err) < 0)
        return -1;
    if (mount(item->source, item->target, item->source, item->flags & ~MS_RDONLY, item->data) < 0)
        return error_errno(err, "cannot mount %s on %s", item->source, item->target);

    AUTO_CLOSE int fresh = covered < 0 ? -1 : open(item->target, O_PATH | O_CLOEXEC);
    if (covered >= 0 && copy_entries(covered, fresh, err) < 0)
        return error_wrap(err, "cannot fill %s", item->target);
    return 0;
}

static int mount_one(int outside, const struct container_mount *item, struct error *err)
{
    if (item->kind == CONTAINER_FILESYSTEM)
        return mount_filesystem(item, err);

    const char *source = item->kind == CONTAINER_OWN ? item->source : shares_source(item->target);
    if (root_bind(outside, source + 1, item->target, err) < 0)
        return -1;
    return restrict_mount(item->target, item->flags, err);
}

static int fill_dev(int outside, bool has_terminal, struct error *err)
{
    unsigned number;

    for (size_t i = 0; i < ARRAY_SIZE(devices); i++)
        if (mknod(devices[i].path, S_IFCHR | 0666, makedev(devices[i].major, devices[i].minor)) <
                0 &&
            errno != EEXIST)
            return error_errno(err, "cannot make %s", devices[i].path);
    for (size_t i = 0; i < ARRAY_SIZE(links); i++)
        if (symlink(links[i].target, links[i].path) < 0 && errno != EEXIST)
            return error_errno(err, "cannot make %s", links[i].path);
    if (!has_terminal)
        return 0;

    struct stat terminal;
    fstat(STDIN_FILENO, &terminal);
    number = minor(terminal.st_rdev);

    AUTO_FREE char *source = must_format("dev/pts/%u", number);
    return root_bind(outside, source, "/dev/console", err);
}

static int mask(int outside, const char *path, struct error *err)
{
    struct stat file;

    if (stat(path, &file) < 0)
        return 0;
    if (!S_ISDIR(file.st_mode))
        return root_bind(outside, "dev/null", path, err);
    if (mount("tmpfs", path, "tmpfs", MS_RDONLY, NULL) < 0)
        return error_errno(err, "cannot mask %s", path);
    return 0;
}

static int make_read_only(const char *path, struct error *err)
{
    if (mount(path, path, NULL, MS_BIND | MS_REC, NULL) == 0)
        return restrict_mount(path, MS_RDONLY, err);
    return errno == ENOENT ? 0 : error_errno(err, "cannot make %s read-only", path);
}

/* On top of the old one, or the kernel would take it for a chroot, and allow no user namespace. */
static int enter_share(struct error *err)
{
    AUTO_CLOSE int root =
        open_tree(AT_FDCWD, shares_source(CONTAINER_ROOT), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);

    if (root < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        move_mount(root, "", AT_FDCWD, "/", MOVE_MOUNT_F_EMPTY_PATH) < 0 || fchdir(root) < 0 ||
        chroot(".") < 0)
        return error_errno(err, "cannot enter the container's root");
    return 0;
}

int container_root_enter(const struct container *container, bool has_terminal, struct error *err)
{
    AUTO_CLOSE int outside = open("/", O_PATH | O_CLOEXEC);

    umask(0);
    if (enter_share(err) < 0)
        return -1;
    FOR_EACH (item, container->mounts)
        if (mount_one(outside, item, err) < 0)
            return -1;
    if (fill_dev(outside, has_terminal, err) < 0)
        return -1;
    FOR_EACH (item, container->mounts) /* only now, as others may have been mounted in it */
        if (item->kind == CONTAINER_FILESYSTEM &&
            restrict_mount(item->target, item->flags & MS_RDONLY, err) < 0)
            return -1;
    FOR_EACH (path, container->read_only_paths)
        if (make_read_only(path, err) < 0)
            return -1;
    FOR_EACH (path, container->masked_paths)
        if (mask(outside, path, err) < 0)
            return -1;
    return restrict_mount("/", shares_is_read_only(CONTAINER_ROOT) ? MS_RDONLY : 0, err);
}
