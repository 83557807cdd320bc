/*
 * A base goes before its file does: a base alone says that the guest has removed the file. The file
 * is then moved aside and looked at again, in case a running guest has just replaced it.
 */
#include "core/review/release.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <time.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/paths.h"
#include "core/history/steps.h"
#include "core/review/repository.h"
#include "core/review/stage.h"
#include "core/review/weigh.h"
#include "history/held_reads.h"

#define DRAFT_AGE_MAX_S 3600 /* an older one is a killed file server's */

/* The guest's own directory may have a mode that forbids it. */
static int remove_in(int directory, const char *name, int flags, const struct held *store,
                     const char *aside)
{
    struct stat file;

    if (fstat(directory, &file) < 0 ||
        (!(file.st_mode & S_IWUSR) && fchmod(directory, file.st_mode | S_IWUSR) < 0))
        return -errno;

    int result =
        aside ? renameat(directory, name, store->top, aside) : unlinkat(directory, name, flags);
    result = result < 0 ? -errno : 0;
    if (!(file.st_mode & S_IWUSR))
        fchmod(directory, file.st_mode & ALLPERMS);
    return result;
}

/* No lease is given on a file that is open for writing. Its signal is one that does nothing. */
static bool is_being_written(int fd)
{
    return fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_RDLCK) < 0 &&
           errno == EAGAIN;
}

static bool drop_file(struct changes *changes, const struct path_change *change)
{
    AUTO_CLOSE int parent = changes_open_parent(changes, true, change->path);
    AUTO_CLOSE int fd = side_open(changes, change, SIDE_GUEST);
    const char *name = paths_name(change->path);
    struct held_name aside = held_draft_name();
    struct stat before, after;

    if ((S_ISREG(change->guest.mode) && is_being_written(fd)) ||
        fstatat(parent, name, &before, AT_SYMLINK_NOFOLLOW) < 0 ||
        (uint64_t)before.st_size != change->guest.size ||
        memcmp(&before.st_mtim, &change->guest.modified, sizeof(before.st_mtim)) != 0 ||
        /* The going of another of its names has changed its ctime. */
        (change->guest.links < 2 &&
         strcmp(changes_identity(changes->pool, &before), change->identity) != 0) ||
        held_remove_base(&changes->store, change->path) < 0 ||
        remove_in(parent, name, 0, &changes->store, aside.text) < 0)
        return false;
    if (fstatat(changes->store.top, aside.text, &after, AT_SYMLINK_NOFOLLOW) == 0 &&
        after.st_ino != before.st_ino) {
        renameat2(changes->store.top, aside.text, parent, name, RENAME_NOREPLACE);
        return false;
    }
    unlinkat(changes->store.top, aside.text, 0);
    return true;
}

static bool drop_removal(const struct changes *changes, const struct path_change *change)
{
    AUTO_CLOSE int made_since = changes_open_path(changes, true, change->path, O_PATH);
    struct stat file;

    return (fstat(made_since, &file) < 0 || file.st_mode == HELD_SCAFFOLD) &&
           held_remove_base(&changes->store, change->path) == 0;
}

/* What the guest does from now on counts from that version. */
static void rebase(struct changes *changes, const struct path_change *change, enum side side,
                   uint32_t flags)
{
    struct staged_name name = stage_name(change, side);
    struct stat staged = {0}, host = changes_stat(changes, change->path);
    AUTO_CLOSE int parent = changes_open_parent(changes, true, change->path);
    struct held_base base = {change->guest, .flags = flags};

    if (fstatat(changes->stage, name.text, &staged, AT_SYMLINK_NOFOLLOW) < 0) {
        held_write_base(&changes->store, change->path, base, parent, paths_name(change->path));
        return;
    }
    base.stamp.size = (uint64_t)staged.st_size;
    if (!flags) /* by which one that is too large to keep is known */
        base.stamp.modified = host.st_mtim;
    held_write_base(&changes->store, change->path, base, changes->stage, name.text);
}

static void forget_read(const struct changes *changes, int reads, const struct path_change *change)
{
    /* After a merge, what the guest knows of the file is no longer all. */
    if (changes->record)
        held_reset_read(reads, change->path, change->is_merged);
}

static bool release_file(struct changes *changes, const struct path_change *change, int reads)
{
    bool is_released = change->guest.mode && !change->text ? drop_file(changes, change)
                                                           : drop_removal(changes, change);

    if (is_released && change->is_applied)
        forget_read(changes, reads, change);
    if (!is_released && (change->is_applied || change->is_merged))
        rebase(changes, change, change->is_merged ? SIDE_GUEST : SIDE_WANTED, 0);
    return is_released;
}

static int make_scaffold(struct changes *changes, const struct path_change *change)
{
    AUTO_CLOSE int fd = changes_open_path(changes, true, change->path, O_RDONLY | O_DIRECTORY);
    int result = held_remove_base(&changes->store, change->path);

    APPEND(changes->pool, &changes->scaffolds, change->path);
    return result ?: fd < 0 || fchmod(fd, HELD_SCAFFOLD & ALLPERMS) < 0 ? -errno : 0;
}

/* A running guest may stand in it, so it then stays the guest's. */
static bool release_directory(struct changes *changes, const struct path_change *change,
                              bool is_served)
{
    if (is_served && change->is_applied)
        rebase(changes, change, SIDE_WANTED, 0);
    return !is_served && S_ISDIR(changes_stat(changes, change->path).st_mode) &&
           make_scaffold(changes, change) == 0;
}

static int compare_deepest_first(const void *left, const void *right)
{
    return strcmp(*(const char *const *)right, *(const char *const *)left);
}

/* A scaffold also tells the file server that something in that directory is removed. */
static bool remove_scaffolds(struct changes *changes)
{
    struct map needed = {0};
    bool has_removed = false;

    FOR_EACH (change, changes->items)
        if (!change->is_released)
            map_put(changes->pool, &needed,
                    pool_format(changes->pool, "%.*s",
                                (int)(paths_name(change->path) - change->path), change->path),
                    change);
    if (changes->scaffolds.count)
        qsort(changes->scaffolds.items, changes->scaffolds.count, sizeof(void *),
              compare_deepest_first);
    FOR_EACH (path, changes->scaffolds) {
        AUTO_CLOSE int parent = changes_open_parent(changes, true, path);

        if (!map_get(&needed, pool_format(changes->pool, "%s/", path)))
            has_removed |= remove_in(parent, paths_name(path), AT_REMOVEDIR, NULL, NULL) == 0;
    }
    return has_removed;
}

static void remove_old_drafts(const struct changes *changes)
{
    struct texts names = {0};
    struct stat file;

    file_list(changes->pool, changes->store.top, "drafts", &names, &(struct error){0});
    FOR_EACH (name, names) {
        const char *path = pool_format(changes->pool, "drafts/%s", name);

        if (fstatat(changes->store.top, path, &file, AT_SYMLINK_NOFOLLOW) == 0 &&
            file.st_ctime < time(NULL) - DRAFT_AGE_MAX_S)
            unlinkat(changes->store.top, path, 0);
    }
}

/* What has become of the guest's side of a repository. Its files go all together, or none does. */
struct repository_fate {
    bool is_pending, is_applied, has_moot;
    bool
        is_outdated; /* until then the guest keeps its index, which spares git reading every file */
    bool stays_apart; /* the guest has a branch, a HEAD or an index that the host has not taken */
};

static struct repository_fate *fate_of(struct changes *changes, struct map *fates,
                                       const struct path_change *change)
{
    const char *top =
        pool_format(changes->pool, "%.*s", (int)path_git_length(change->path), change->path);
    struct repository_fate *fate = (struct repository_fate *)map_get(fates, top);

    if (!fate)
        map_put(changes->pool, fates, top, fate = pool_alloc(changes->pool, sizeof(*fate)));
    return fate;
}

static bool is_passed_over(const struct path_change *change)
{
    return change->lands_at || (change->is_left && !change->host_has_it);
}

static struct map find_fates(struct changes *changes)
{
    struct map fates = {0};

    FOR_EACH (change, changes->items) {
        if (!change->git_dir || S_ISDIR(change->guest.mode))
            continue;

        struct repository_fate *fate = fate_of(changes, &fates, change);
        fate->is_applied |= change->is_applied && change->part;
        fate->stays_apart |=
            change->part <= PART_HEAD &&
            (change->weight == WEIGHT_SETTLED || (change->is_applied && is_passed_over(change)));
        fate->is_outdated |= change->is_outdated;
        fate->is_pending |=
            (change->part && change->weight == WEIGHT_REAL && !change->is_applied) ||
            repository_is_lock(change->path);
        fate->has_moot |= change->weight == WEIGHT_MOOT;
    }
    return fates;
}

static bool follows_host_again(const struct repository_fate *fate)
{
    return !fate->is_pending && !fate->stays_apart &&
           (fate->is_applied || (fate->is_outdated && !fate->has_moot));
}

/* Returns whether it has left the store. */
static bool settle(struct changes *changes, const struct path_change *change, struct map *fates,
                   int reads)
{
    const struct repository_fate *fate = change->git_dir ? fate_of(changes, fates, change) : NULL;

    if (change->is_partial && change->is_applied && !change->host_changed)
        rebase(changes, change, SIDE_WANTED, 0);
    if (change->is_partial)
        return false;
    if (fate && follows_host_again(fate) && (change->part || change->weight == WEIGHT_MOOT))
        return release_file(changes, change, reads);
    if (fate && change->part != PART_OBJECT && change->part != PART_PLAIN) {
        bool is_unpacked =
            change->part == PART_PACKED_REFS && fate->is_applied && !fate->is_pending;

        if ((change->is_applied && !change->text) || (is_unpacked && change->guest.mode))
            rebase(changes, change, SIDE_WANTED,
                   is_unpacked || is_passed_over(change) ? HELD_SETTLED : 0);
        return false;
    }
    return (change->is_applied || change->weight == WEIGHT_NONE) &&
           release_file(changes, change, reads);
}

void release_settled(struct changes *changes)
{
    if (changes->store.top < 0)
        return;

    /* It also keeps a sandbox from starting meanwhile. */
    bool is_served = flock(changes->store.top, LOCK_EX | LOCK_NB) < 0, has_released = false;
    AUTO_CLOSE int reads = changes->record ? held_open_reads(&changes->store) : -1;
    struct map fates = find_fates(changes);

    for (size_t i = changes->items.count; i--;) {
        struct path_change *change = changes->items.items[i];

        if (!S_ISDIR(change->guest.mode))
            change->is_released = settle(changes, change, &fates, reads);
        else if (change->is_applied || change->weight != WEIGHT_REAL)
            change->is_released = release_directory(changes, change, is_served);
        has_released |= change->is_released;
    }
    if (remove_scaffolds(changes) || has_released)
        held_announce(&changes->store, HELD_ANYWHERE);
    remove_old_drafts(changes);
    flock(changes->store.top, LOCK_UN);
}

/* A directory that the guest has removed would go on hiding what is back in it. */
static void uncover_above(struct changes *changes, const struct path_change *change)
{
    AUTO_FREE char *above = must_format("%s", change->path);

    for (char *slash; (slash = strrchr(above, '/'));) {
        *slash = '\0';

        struct path_change *directory = (struct path_change *)map_get(&changes->by_path, above);
        if (directory && !directory->guest.mode && !directory->is_released)
            directory->is_released = held_remove_base(&changes->store, above) == 0;
    }
}

static int discard(struct changes *changes, struct path_change *change, int reads)
{
    AUTO_CLOSE int parent = changes_open_parent(changes, true, change->path);
    int result = S_ISDIR(change->guest.mode) ? make_scaffold(changes, change)
                                             : held_remove_base(&changes->store, change->path);

    if (result == 0 && change->guest.mode && !S_ISDIR(change->guest.mode) && !change->text)
        result = parent < 0 ? -errno : remove_in(parent, paths_name(change->path), 0, NULL, NULL);
    if (result < 0 && result != -ENOENT)
        return result;
    if (change->has_base)
        uncover_above(changes, change);
    forget_read(changes, reads, change);
    change->is_released = true;
    return 0;
}

int release_meant(struct changes *changes, struct error *err)
{
    AUTO_CLOSE int reads = changes->record ? held_open_reads(&changes->store) : -1;
    int result = 0;

    for (size_t i = changes->items.count; i-- && result == 0;) {
        struct path_change *change = changes->items.items[i];

        if (change->is_meant && (result = discard(changes, change, reads)) < 0)
            error_code(err, -result, "cannot discard %s", change->path);
    }
    remove_scaffolds(changes);
    held_announce(&changes->store, HELD_ANYWHERE);
    return result < 0 ? -1 : 0;
}

void release_removals(struct changes *changes, uint64_t since_ns)
{
    FOR_EACH (change, changes->items)
        change->is_meant = !change->guest.mode && change->based_ns >= since_ns;
    release_meant(changes, &(struct error){0});
}
