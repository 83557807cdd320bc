#include "core/review/stage.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/git.h"
#include "core/review/weigh.h"

static struct staged_name name_on(size_t number, char side)
{
    struct staged_name name;

    snprintf(name.text, sizeof(name.text), "%c/%07zu", side, number);
    return name;
}

struct staged_name stage_name(const struct path_change *change, enum side side)
{
    return name_on(change->number, (char)side);
}

int stage_open(struct changes *changes, struct error *err)
{
    struct texts sides = TEXTS("a", "b", "c", "g");

    changes->stage_lock =
        openat(changes->store.top, "drafts", O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (TEMP_FAILURE_RETRY(flock(changes->stage_lock, LOCK_EX)) < 0)
        return error_errno(err, "cannot lock %s", changes->store_path);
    changes->stage_path = pool_format(changes->pool, "%s.stage", changes->store_path);
    if (file_remove_tree(changes->stage_path, err) < 0 ||
        (changes->stage = file_open_dir(changes->stage_path, err)) < 0)
        return -1;
    FOR_EACH (side, sides)
        if (mkdirat(changes->stage, side, S_IRWXU) < 0)
            return error_errno(err, "cannot use %s", changes->stage_path);
    return 0;
}

/* Git takes from a file's mode only whether its owner may run it. */
static int copy_side(struct changes *changes, const struct path_change *change, enum side from,
                     enum side to, struct error *err)
{
    const struct stamp *stamp = side_stamp(change, from);
    mode_t mode = to == SIDE_WANTED ? change->wanted : stamp->mode;
    struct staged_name name = stage_name(change, to);

    unlinkat(changes->stage, name.text, 0);
    if (S_ISLNK(stamp->mode))
        return symlinkat(side_read(changes, change, from).bytes, changes->stage, name.text) < 0
                   ? error_errno(err, "cannot read the link %s", change->path)
                   : 0;
    if (!S_ISREG(stamp->mode))
        return 0;

    AUTO_CLOSE int source = side_open(changes, change, from);
    AUTO_CLOSE int copy =
        source < 0 ? -1
                   : openat(changes->stage, name.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                            S_IRUSR | S_IWUSR | (mode & S_IXUSR));
    if (copy < 0)
        return error_errno(err, "cannot read %s", change->path);
    if (file_copy_sparse(source, copy, err) < 0)
        return error_wrap(err, "%s", change->path);
    if (from == SIDE_BASE && ftruncate(copy, (off_t)stamp->size) < 0)
        return error_errno(err, "cannot copy %s", change->path);
    return 0;
}

int stage_side(struct changes *changes, const struct path_change *change, enum side side,
               struct error *err)
{
    return copy_side(changes, change, side, side, err);
}

static bool can_be_merged(const struct path_change *change)
{
    return change->host_changed && !change->part && !(change->base.flags & HELD_UNREAD) &&
           S_ISREG(change->guest.mode) && S_ISREG(change->host.mode) &&
           S_ISREG(change->base.stamp.mode);
}

/* Its status counts the conflicts, and it refuses what is not text. */
static bool git_merges(struct changes *changes, const struct path_change *change)
{
    struct error ignored;

    return change->base.flags & HELD_HAS_CONTENT &&
           stage_side(changes, change, SIDE_BASE, &ignored) == 0 &&
           stage_side(changes, change, SIDE_HOST, &ignored) == 0 &&
           git_text(changes->pool, (struct git){GIT_ALONE, .directory = changes->stage_path},
                    WORDS("merge-file", "-q", stage_name(change, SIDE_WANTED).text,
                          stage_name(change, SIDE_BASE).text, stage_name(change, SIDE_HOST).text),
                    &ignored);
}

static bool host_has_wanted(const struct changes *changes, const struct path_change *change)
{
    AUTO_CLOSE int host = side_open(changes, change, SIDE_HOST);
    AUTO_CLOSE int wanted =
        openat(changes->stage, stage_name(change, SIDE_WANTED).text, O_RDONLY | O_CLOEXEC);

    return change->wanted == (change->host.mode & (S_IFMT | ACCESSPERMS)) &&
           (uint64_t)lseek(wanted, 0, SEEK_END) == change->host.size &&
           files_agree(host, wanted, change->host.size);
}

static int merge(struct changes *changes, struct path_change *change, struct error *err)
{
    bool is_of_mode_alone = sides_agree(changes, change, SIDE_BASE, SIDE_GUEST);

    if (stage_side(changes, change, SIDE_GUEST, err) < 0 ||
        copy_side(changes, change, is_of_mode_alone ? SIDE_HOST : SIDE_GUEST, SIDE_WANTED, err) < 0)
        return -1;
    change->is_merged = is_of_mode_alone || git_merges(changes, change);
    if (change->is_merged && host_has_wanted(changes, change))
        change->weight = WEIGHT_NONE;
    return change->is_merged ? 0 : copy_side(changes, change, SIDE_GUEST, SIDE_WANTED, err);
}

static bool is_as_loaded(const struct changes *changes, const struct path_change *change)
{
    AUTO_CLOSE int fd = changes_open_path(changes, true, change->path, O_PATH);
    AUTO_POOL struct pool pool = {0};
    struct stat file;

    return change->text ||
           (fstat(fd, &file) == 0 && strcmp(changes_identity(&pool, &file), change->identity) == 0);
}

int stage_wanted(struct changes *changes, struct path_change *change, struct error *err)
{
    if (!change->guest.mode || S_ISDIR(change->guest.mode))
        return 0;

    int result = can_be_merged(change) ? merge(changes, change, err)
                                       : copy_side(changes, change, SIDE_GUEST, SIDE_WANTED, err);
    if (!is_as_loaded(changes, change)) {
        change->weight = WEIGHT_REAL;
        change->objection = "the guest is changing it just now";
        return 0;
    }
    change->is_chosen &= change->weight == WEIGHT_REAL;
    return result;
}
