#include "guest-init/root.h"

#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "guest-init/scaffold.h"

#define PLAIN (MS_NOSUID | MS_NODEV | MS_NOEXEC)

struct filesystem {
    const char *source, *target, *type;
    unsigned long flags;
    const char *options;
};

static const struct filesystem early[] = {
    {"devtmpfs", "/dev", "devtmpfs", MS_NOSUID, "mode=755"},
    {"devpts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666"},
    {"shm", "/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, NULL},
    {"mqueue", "/dev/mqueue", "mqueue", PLAIN, NULL},
    {"proc", "/proc", "proc", PLAIN, NULL},
    {"sysfs", "/sys", "sysfs", PLAIN, NULL},
    {"cgroup2", "/sys/fs/cgroup", "cgroup2", PLAIN, NULL},
    {"tmpfs", "/run", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755"},
    {"/dev/vda", ROOT_IMAGE, "ext4", MS_RDONLY, "inode_readahead_blks=0"},
};

static const char *const moved[] = {"/dev", "/proc", "/sys", "/run"};

static const struct {
    const char *path, *target;
} links[] = {
    {"/dev/fd", "/proc/self/fd"},
    {"/dev/stdin", "/proc/self/fd/0"},
    {"/dev/stdout", "/proc/self/fd/1"},
    {"/dev/stderr", "/proc/self/fd/2"},
};

/* These hold overlays of their own, which cannot stand on ours. */
static const struct {
    const char *source, *target;
} plain_directories[] = {
    {"plain/docker", "/var/lib/docker"},
    {"plain/containerd", "/var/lib/containerd"},
};

static int disk = -1, image = -1;

int root_image(void)
{
    return image;
}

int root_disk(void)
{
    return disk;
}

int root_make_dir(int dir, const char *path, struct error *err)
{
    if (mkdirat(dir, path, 0755) == 0 || errno == EEXIST)
        return 0;
    if (errno == ENOENT && strchr(path, '/')) {
        AUTO_FREE char *copy = must_format("%s", path);

        if (root_make_dir(dir, dirname(copy), err) < 0)
            return -1;
        if (mkdirat(dir, path, 0755) == 0 || errno == EEXIST)
            return 0;
    }
    return error_errno(err, "cannot make the directory %s", path);
}

int root_bind(int dir, const char *source, const char *target, struct error *err)
{
    AUTO_CLOSE int tree = open_tree(dir, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);

    return root_attach(tree, target, err);
}

int root_attach(int tree, const char *target, struct error *err)
{
    struct statx top;

    if (tree < 0 || statx(tree, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &top) < 0)
        return error_errno(err, "cannot mount %s", target);

    bool is_directory = S_ISDIR(top.stx_mode);
    unsigned flags = MOVE_MOUNT_F_EMPTY_PATH | (is_directory ? MOVE_MOUNT_T_SYMLINKS : 0);
    if (move_mount(tree, "", AT_FDCWD, target, flags) == 0)
        return 0;
    if (errno == ENOENT) {
        if (scaffold_make_mount_point(target, is_directory, err) < 0)
            return -1;
        if (move_mount(tree, "", AT_FDCWD, target, flags) == 0)
            return 0;
    }
    if (errno == EINVAL)
        return error_set(err, "cannot mount a %s on %s, which is not one",
                         is_directory ? "directory" : "file", target);
    return error_errno(err, "cannot mount %s", target);
}

static int mount_one(const struct filesystem *fs, struct error *err)
{
    if (root_make_dir(AT_FDCWD, fs->target, err) < 0)
        return -1;
    if (mount(fs->source, fs->target, fs->type, fs->flags, fs->options) < 0)
        return error_errno(err, "cannot mount %s (%s)", fs->source, fs->type);
    return 0;
}

int root_prepare(struct error *err)
{
    for (size_t i = 0; i < ARRAY_SIZE(early); i++)
        if (mount_one(&early[i], err) < 0)
            return -1;
    for (size_t i = 0; i < ARRAY_SIZE(links); i++)
        if (symlink(links[i].target, links[i].path) < 0)
            return error_errno(err, "cannot make %s", links[i].path);
    image = open(ROOT_IMAGE, O_PATH | O_CLOEXEC);
    return 0;
}

/* pivot_root refuses an initramfs, so the overlay is moved on top of it. */
static int switch_root(const char *overlay, struct error *err)
{
    AUTO_CLOSE int initramfs = open("/", O_PATH | O_CLOEXEC);

    if (chdir(overlay) < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0)
        return error_errno(err, "cannot make the overlay the root");
    for (size_t i = 0; i < ARRAY_SIZE(moved); i++) {
        if (scaffold_make_mount_point(moved[i], true, err) < 0)
            return -1;
        if (move_mount(initramfs, moved[i] + 1, AT_FDCWD, moved[i], MOVE_MOUNT_T_SYMLINKS) < 0)
            return error_errno(err, "cannot mount %s", moved[i]);
    }
    return 0;
}

int root_enter(bool kept, struct error *err)
{
#define LAYERS                                                                                     \
    "lowerdir=" ROOT_IMAGE ",upperdir=/disk/upper,workdir=/disk/work,redirect_dir=on,uuid=null"
    const struct filesystem own = {"/dev/vdb", "/disk", "ext4", 0,
                                   kept ? "noinit_itable,no_prefetch_block_bitmaps,discard"
                                        : "noinit_itable,no_prefetch_block_bitmaps"};
    const struct filesystem overlay = {"overlay", "/overlay", "overlay", 0,
                                       kept ? LAYERS : LAYERS ",volatile"};

    if (mount_one(&own, err) < 0)
        return -1;
    /* Or the first allocation makes the bitmaps of the whole disk, which is one flexible group. */
    AUTO_CLOSE int prefetch = open("/sys/fs/ext4/vdb/mb_prefetch", O_WRONLY | O_CLOEXEC);
    fd_write_all(prefetch, "1", 1);
    if (mount_one(&overlay, err) < 0)
        return -1;
    disk = open(own.target, O_PATH | O_CLOEXEC);
    if (switch_root(overlay.target, err) < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_SIZE(plain_directories); i++)
        if (root_make_dir(disk, plain_directories[i].source, err) < 0 ||
            root_bind(disk, plain_directories[i].source, plain_directories[i].target, err) < 0)
            return -1;
    return 0;
}

/* Should going read-only fail, the journal holds all that the sync wrote. */
void root_leave(void)
{
    AUTO_CLOSE int settings = fspick(disk, "", FSPICK_EMPTY_PATH | FSPICK_CLOEXEC);
    AUTO_CLOSE int own = openat(disk, ".", O_RDONLY | O_CLOEXEC);

    syncfs(own); /* first: should time run out, the host still has what is written to a share */
    sync();
    fsconfig(settings, FSCONFIG_SET_FLAG, "ro", NULL, 0);
    fsconfig(settings, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0);
}
