/* Either step can be cut off, and is then done again at the next start. */
#include "guest-init/format_1.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "guest-init/root.h"

#define UPPER "review/upper"
#define WORK "review/work" /* it is there until the upper layer needs no lower one */
#define REPLAYED "review/replayed"
#define MERGED "/run/agentvm/review"

struct replay {
    struct pool pool;
    const char *upper, *share;
    uint64_t created_ns;
    struct error *err;
};

static const char *join(struct replay *replay, const char *directory, const char *path)
{
    return pool_format(&replay->pool, "%s/%s", directory, path);
}

static struct stat examine(const char *path)
{
    struct stat file;

    return lstat(path, &file) < 0 ? (struct stat){0} : file;
}

/* Made anew or moved here, so that the host's entries did not show through. */
static bool is_replaced(const char *upper)
{
    return lgetxattr(upper, "trusted.overlay.opaque", NULL, 0) >= 0 ||
           lgetxattr(upper, "trusted.overlay.redirect", NULL, 0) >= 0;
}

/* A moved directory's files are still the host's, under their old names. */
static int copy_up(struct replay *replay, const char *path, bool in_replaced)
{
    const char *upper = join(replay, replay->upper, path);
    struct texts names = {0};

    in_replaced |= is_replaced(upper);
    if (file_list(&replay->pool, AT_FDCWD, in_replaced ? join(replay, MERGED, path) : upper, &names,
                  replay->err) < 0)
        return -1;
    FOR_EACH (name, names) {
        const char *child = join(replay, path, name);

        if (in_replaced && lchown(join(replay, MERGED, child), (uid_t)-1, (gid_t)-1) < 0)
            return error_errno(replay->err, "cannot copy %s", child);
        if (S_ISDIR(examine(join(replay, upper, name)).st_mode) &&
            copy_up(replay, child, in_replaced) < 0)
            return -1;
    }
    return 0;
}

static int make_whole(struct replay *replay)
{
    const char *work = join(replay, fd_path(root_disk()).text, WORK);

    if (!examine(work).st_mode)
        return 0;
    if (root_make_dir(AT_FDCWD, MERGED, replay->err) < 0)
        return -1;
    if (mount("review", MERGED, "overlay", 0,
              pool_format(&replay->pool,
                          "lowerdir=%s,upperdir=%s,workdir=%s,redirect_dir=on,uuid=null",
                          replay->share, replay->upper, work)) < 0)
        return error_errno(replay->err, "cannot mount them");

    int result = copy_up(replay, ".", false);
    umount(MERGED);
    if (result < 0 || file_remove_tree(work, replay->err) < 0)
        return -1;
    sync();
    return 0;
}

/* What the host has put there since, the guest has never seen, and so has not removed. */
static int remove_old(struct replay *replay, const char *path)
{
    struct stat file = examine(path);
    struct texts names = {0};

    if (clock_ns_of(file.st_ctim) > replay->created_ns)
        return 0;
    if (S_ISDIR(file.st_mode) && file_list(&replay->pool, AT_FDCWD, path, &names, replay->err) < 0)
        return -1;
    FOR_EACH (name, names)
        if (remove_old(replay, join(replay, path, name)) < 0)
            return -1;
    if (remove(path) < 0 && errno != ENOTEMPTY && errno != EBUSY)
        return error_errno(replay->err, "cannot remove %s", path);
    return 0;
}

static int replay_file(struct replay *replay, const char *from, const struct stat *file,
                       const char *to)
{
    char target[PATH_MAX] = "";

    if (S_ISLNK(file->st_mode))
        return readlink(from, target, sizeof(target) - 1) < 0 || symlink(target, to) < 0
                   ? error_errno(replay->err, "cannot make %s", to)
                   : 0;
    if (!S_ISREG(file->st_mode)) /* a whiteout is a character device */
        return 0;

    AUTO_CLOSE int source = open(from, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int copy = open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (source < 0 || copy < 0 || file_copy_sparse(source, copy, replay->err) < 0 ||
        fchmod(copy, file->st_mode & ACCESSPERMS) < 0 ||
        futimens(copy, (struct timespec[]){file->st_atim, file->st_mtim}) < 0)
        return error_errno(replay->err, "cannot make %s", to);
    return 0;
}

static int replay_entries(struct replay *replay, const char *path, bool in_replaced);

static int replay_entry(struct replay *replay, const char *path, bool in_replaced)
{
    const char *from = join(replay, replay->upper, path), *to = join(replay, replay->share, path);
    struct stat file = examine(from), there = examine(to);

    if (S_ISREG(file.st_mode) && file.st_mode == there.st_mode && file.st_size == there.st_size &&
        memcmp(&file.st_mtim, &there.st_mtim, sizeof(file.st_mtim)) == 0)
        return 0;
    if (!(S_ISDIR(file.st_mode) && S_ISDIR(there.st_mode)) && file_remove_tree(to, replay->err) < 0)
        return -1;
    if (!S_ISDIR(file.st_mode))
        return replay_file(replay, from, &file, to);
    if (!S_ISDIR(there.st_mode) && mkdir(to, file.st_mode & ACCESSPERMS) < 0)
        return error_errno(replay->err, "cannot make %s", to);
    return replay_entries(replay, path, in_replaced || is_replaced(from));
}

static int replay_entries(struct replay *replay, const char *path, bool in_replaced)
{
    const char *from = join(replay, replay->upper, path), *to = join(replay, replay->share, path);
    struct texts covered = {0}, names = {0};

    if ((in_replaced && file_list(&replay->pool, AT_FDCWD, to, &covered, replay->err) < 0) ||
        file_list(&replay->pool, AT_FDCWD, from, &names, replay->err) < 0)
        return -1;
    FOR_EACH (name, covered)
        if (!examine(join(replay, from, name)).st_mode &&
            remove_old(replay, join(replay, to, name)) < 0)
            return -1;
    FOR_EACH (name, names)
        if (replay_entry(replay, join(replay, path, name), in_replaced) < 0)
            return -1;
    return 0;
}

static int replay_all(struct replay *replay)
{
    mode_t mask = umask(0);
    int result = make_whole(replay) ?: replay_entries(replay, ".", false);

    umask(mask);
    if (result < 0)
        return -1;
    sync();
    if (renameat(root_disk(), UPPER, root_disk(), REPLAYED) < 0)
        return error_errno(replay->err, "cannot put them away");
    sync(); /* never again, over what the guest does from here on */
    return file_remove_tree(join(replay, fd_path(root_disk()).text, "review"), replay->err);
}

int format_1_replay(const char *share, uint64_t created_ns, struct error *err)
{
    struct replay replay = {.share = share, .created_ns = created_ns, .err = err};

    if (faccessat(root_disk(), UPPER, F_OK, 0) < 0)
        return 0;
    replay.upper = join(&replay, fd_path(root_disk()).text, UPPER);

    int result = replay_all(&replay);
    pool_free(&replay.pool);
    return result < 0 ? error_wrap(err, "the changes that an older agentvm-kvm kept for review")
                      : 0;
}
