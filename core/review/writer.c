#include "core/review/writer.h"

#include <fcntl.h>
#include <libgen.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "core/review/stage.h"
#include "core/workspace.h"
#include "history/store.h"

int writer_open(struct writer *writer, struct changes *changes, bool force, struct error *err)
{
    *writer = (struct writer){changes,
                              force,
                              {UINT64_MAX, "apply", .run = clock_wall_ns()},
                              .journal = {-1, &writer->cue, .is_one_step = true}};
    if (changes->record)
        history_prune(record_spec(changes->pool, changes->record)->undo_limit);
    writer->journal.runs =
        history_open_writer(changes->pool, changes->root.fd, "", &(const char *){NULL}, err);
    return MIN(writer->journal.runs, 0);
}

void writer_close(struct writer *writer)
{
    journal_close(&writer->journal);
    fd_close(&writer->journal.runs);
}

static int result_of(int returned)
{
    return returned < 0 ? -errno : 0;
}

static int finish(struct writer *writer, int result)
{
    return journal_finish(&writer->change, result);
}

static int remove_at(struct writer *writer, struct journal_place at, int flags)
{
    return finish(writer, journal_remove(&writer->journal, &writer->change, at)
                              ?: result_of(unlinkat(at.directory, at.name, flags)));
}

/* A mode that would keep its files out is set last. Until then the store has it as still to do. */
static mode_t first_mode(struct writer *writer, struct path_change *own)
{
    struct held_base interim = {.stamp.mode = S_IFDIR | S_IRWXU};

    if (!own || !S_ISDIR(own->guest.mode))
        return ACCESSPERMS;
    own->is_applied = true;
    if ((own->wanted & (S_ISVTX | S_IRWXU | S_IWGRP | S_IWOTH)) == S_IRWXU)
        return own->wanted & ACCESSPERMS;
    held_write_base(&writer->changes->store, own->path, interim, -1, "");
    return S_IRWXU;
}

static int make_directory(struct writer *writer, const struct guard_path *path)
{
    const char *relative = guard_path_relative(path);
    AUTO_CLOSE int parent = changes_open_parent(writer->changes, false, relative);
    struct path_change *own = (struct path_change *)map_get(&writer->changes->by_path, relative);
    struct journal_place at = {parent, paths_name(relative), relative};
    struct stat file;

    if (fstatat(parent, at.name, &file, AT_SYMLINK_NOFOLLOW) == 0)
        return S_ISDIR(file.st_mode) ? 0 : -ENOTDIR;

    int result = guard_may_create(&writer->changes->guard, path, S_IFDIR, NULL);
    if (result < 0)
        return result;
    result = finish(writer, journal_make(&writer->journal, &writer->change, at)
                                ?: result_of(mkdirat(parent, at.name, first_mode(writer, own))));
    if (result < 0 && own)
        own->is_applied = false;
    return result;
}

int writer_set_directory_mode(struct writer *writer, const struct path_change *change)
{
    AUTO_CLOSE int fd =
        changes_open_path(writer->changes, false, change->path, O_PATH | O_DIRECTORY);
    struct stat file;

    if (fd < 0 || fstat(fd, &file) < 0)
        return -errno;

    mode_t mode = (change->wanted & ALLPERMS) | (file.st_mode & S_ISGID);
    if (mode == (file.st_mode & ALLPERMS))
        return 0;
    return finish(writer, journal_alter(&writer->journal, &writer->change, fd, change->path)
                              ?: result_of(chmod(fd_path(fd).text, mode)));
}

/* Makes the directory and those above it where missing, and lets the guard survey each. */
static int enter(struct writer *writer, const char *directory)
{
    AUTO_FREE char *copy = must_format("%s", directory);
    struct guard_path path;

    if (strcmp(writer->surveyed, directory) == 0)
        return 0;

    int result = guard_path_init(&path, &writer->changes->root, "");
    for (char *rest = strcmp(copy, ".") == 0 ? NULL : copy; result >= 0;) {
        if (writer->changes->guard.git &&
            (result = guard_survey(&writer->changes->guard, &path)) < 0)
            break;
        if (!rest) {
            snprintf(writer->surveyed, sizeof(writer->surveyed), "%s", directory);
            return 0;
        }
        result = guard_path_append(&path, strsep(&rest, "/")) ?: make_directory(writer, &path);
    }
    return result;
}

static int judge(enum guard_kind kind, const struct guard_path *path, int staged, bool was_read)
{
    AUTO_CLOSE int existing = guard_path_open(path, O_RDONLY | O_NONBLOCK);
    struct guard_content before = {existing < 0 ? must_alloc(1) : NULL, 0}, after = {0};
    int result = existing < 0 ? 0 : guard_read(existing, &before);

    if (result == 0 && (result = guard_read(staged, &after)) == 0) {
        guard_amend(kind, path, before, &after);
        result = (was_read ? guard_judge : guard_judge_strictly)(kind, path, before, after);
        result = MIN(result, 0);
    }
    if (result == 0 && (pwrite(staged, after.bytes, after.size, 0) != (ssize_t)after.size ||
                        ftruncate(staged, (off_t)after.size) < 0))
        result = -EIO;
    free(before.bytes);
    free(after.bytes);
    return result;
}

static int draft_file(struct journal_place at, int staged, mode_t mode)
{
    AUTO_CLOSE int draft =
        openat(at.directory, at.name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR);
    struct error err;

    if (draft < 0)
        return -errno;

    int result = file_copy_sparse(staged, draft, &err) < 0
                     ? -err.code
                     : result_of(fchmod(draft, mode & ACCESSPERMS) ?: fsync(draft));
    if (result < 0)
        unlinkat(at.directory, at.name, 0);
    return result;
}

static int move(struct writer *writer, struct journal_place from, struct journal_place to,
                unsigned flags)
{
    return finish(writer, journal_move(&writer->journal, &writer->change, from, to, flags)
                              ?: result_of(renameat2(from.directory, from.name, to.directory,
                                                     to.name, flags)));
}

/* Whether the user has saved it in the last seconds. Not by its ctime, which its other names share.
 */
static bool is_overtaken(const struct writer *writer, const struct path_change *change,
                         struct journal_place at)
{
    struct stat now;

    if ((writer->force && !change->part && !change->is_merged && !change->is_partial) ||
        fstatat(at.directory, at.name, &now, AT_SYMLINK_NOFOLLOW) < 0 || S_ISDIR(now.st_mode))
        return false;
    return !stamp_equals(&change->host,
                         &(struct stamp){(uint64_t)now.st_size, now.st_mtim, .mode = now.st_mode});
}

/* Git's own files go by way of git's lock. Whatever happens, the draft is gone afterwards. */
static int put_in_place(struct writer *writer, const struct path_change *change,
                        struct journal_place draft, struct journal_place to)
{
    AUTO_FREE char *lock_path = must_format("%s.lock", to.path);
    struct journal_place lock = {to.directory, paths_name(lock_path), lock_path};
    int result = 0;

    if (change->part > PART_OBJECT && (result = move(writer, draft, lock, RENAME_NOREPLACE)) == 0)
        draft = lock;
    if (result == -EEXIST)
        result = -EWOULDBLOCK;
    if (result == 0)
        result = is_overtaken(writer, change, to) ? -ESTALE : move(writer, draft, to, 0);
    if (result < 0)
        remove_at(writer, draft, 0);
    return result;
}

static int write_entry(struct writer *writer, const struct path_change *change,
                       const struct guard_path *path, int parent)
{
    struct staged_name in_stage = stage_name(change, SIDE_WANTED);
    const char *name = in_stage.text;
    int stage = writer->changes->stage;
    AUTO_CLOSE int staged = S_ISREG(change->wanted) ? openat(stage, name, O_RDWR | O_CLOEXEC) : -1;
    char target[PATH_MAX] = "";

    if (staged < 0 && readlinkat(stage, name, target, sizeof(target) - 1) < 0)
        return -errno;

    int result = guard_may_create(&writer->changes->guard, path, change->wanted & S_IFMT, target);
    if (result > GUARD_FREE)
        result = judge((enum guard_kind)result, path, staged, change->waits);
    if (result < 0)
        return result;

    const char *relative = guard_path_relative(path);
    struct journal_place to = {parent, paths_name(relative), relative};
    AUTO_FREE char *draft_path =
        must_format("%.*s" GUARD_DRAFT, (int)(to.name - relative), relative);
    struct journal_place draft = {parent, paths_name(draft_path), draft_path};

    if (faccessat(parent, GUARD_DRAFT, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        remove_at(writer, (struct journal_place){parent, GUARD_DRAFT, draft_path}, 0);
    result = journal_make(&writer->journal, &writer->change, draft);
    if (result == 0 && staged >= 0)
        result = draft_file(draft, staged, change->wanted);
    else if (result == 0)
        result = result_of(symlinkat(target, parent, draft.name));
    return finish(writer, result) ?: put_in_place(writer, change, draft, to);
}

static bool has_unapplied_below(const struct changes *changes, const struct path_change *directory)
{
    for (size_t i = directory->number + 1;
         i < changes->items.count && text_begins(changes->items.items[i]->path, directory->path);
         i++) {
        const struct path_change *change = changes->items.items[i];

        if (change->weight == WEIGHT_REAL && !change->is_applied &&
            guard_below(change->path, directory->path))
            return true;
    }
    return false;
}

int writer_remove(struct writer *writer, const struct path_change *change)
{
    AUTO_CLOSE int parent = changes_open_parent(writer->changes, false, change->path);
    struct journal_place at = {parent, paths_name(change->path), change->path};

    if (parent < 0)
        return -errno;
    if (!writer->force && workspace_file_is_in_use(parent, at.name))
        return -EWOULDBLOCK;
    if (is_overtaken(writer, change, at))
        return -ESTALE;
    *writer->surveyed = '\0';

    int result = remove_at(writer, at, S_ISDIR(change->host.mode) ? AT_REMOVEDIR : 0);
    /* It stays for the files that the host has added. */
    if (result == -ENOTEMPTY && !change->guest.mode &&
        !has_unapplied_below(writer->changes, change))
        return 0;
    return result == -ENOENT ? 0 : result;
}

int writer_write(struct writer *writer, const struct path_change *change)
{
    const char *target = change->lands_at ?: change->path;
    AUTO_FREE char *copy = must_format("%s", target);
    struct guard_path path;

    if (S_ISDIR(change->guest.mode))
        return enter(writer, target);

    int result =
        guard_path_init(&path, &writer->changes->root, target) ?: enter(writer, dirname(copy));
    if (result < 0)
        return result;

    AUTO_CLOSE int parent = changes_open_parent(writer->changes, false, target);
    if (parent < 0)
        return -errno;
    if (!writer->force && workspace_file_is_in_use(parent, paths_name(target)))
        return -EWOULDBLOCK;
    return write_entry(writer, change, &path, parent);
}
