#include "core/history/restore.h"

#include <fcntl.h>
#include <inttypes.h>

#include "base/fd.h"
#include "base/paths.h"

/*
 * Every file is first made whole in a directory of drafts. Only then is anything removed, and the
 * drafts are moved into place. Results are negative errnos.
 */
/* clang-format off */
const struct shape undone_shape = SHAPE(undone,
    MEMBER(undone, root, "directory", 0),
    MEMBER_AS(undone, first, "from", step_shape, 0),
    MEMBER(undone, paths, "undone", 0),
    MEMBER_AS(undone, left, "left", refusal_shape, MEMBER_LIST));
/* clang-format on */

struct restorer {
    struct tree *tree;

    struct journal_change change;
    const char *drafts_path;
    int drafts;
};

/* What has become of one difference. */
struct progress {
    const char *draft;
    int result;
    int flaw; /* of a draft that is put in place all the same, as it may be the only copy */
};

static int result_of(long returned)
{
    return returned < 0 ? -errno : (int)returned;
}

static int finish(struct restorer *restorer, int result)
{
    return journal_finish(&restorer->change, result);
}

static int put_range(int from, int to, const struct byte_range *range)
{
    static const char zeros[4 * KIB];

    /* What was a hole is not copied. */
    if (fallocate(to, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)range->offset,
                  (off_t)range->length) < 0)
        for (uint64_t done = 0; done < range->length; done += sizeof(zeros))
            if (pwrite(to, zeros, MIN(sizeof(zeros), range->length - done),
                       (off_t)(range->offset + done)) < 0)
                return -errno;

    int64_t copied = history_copy_range(from, to, range->offset, range->length);
    return (int)MIN(copied, 0);
}

/* `change`, unless it is NULL, keeps what this overwrites. */
static int apply_patch(struct tree *tree, const struct deed *patch, int fd,
                       struct journal_change *change)
{
    uint64_t size = patch->record->before.size;
    AUTO_CLOSE int old =
        patch->ranges.count ? tree_open_file(tree, NULL, patch->kept, O_RDONLY) : -1;
    int result = patch->ranges.count ? MIN(old, 0) : 0;

    result = result ?: (change ? journal_keep(change, fd, size, UINT64_MAX) : 0) ?: result_of(ftruncate(fd, (off_t)size));
    FOR_EACH (range, patch->ranges)
        if (result == 0 && range->offset < size && range->length <= size - range->offset)
            result = (change ? journal_keep(change, fd, range->offset, range->length) : 0)
                         ?: put_range(old, fd, range);
    return result;
}

int restore_content(struct tree *tree, const struct tree_file *file, int to)
{
    AUTO_CLOSE int from = tree_open_file(tree, file->real, file->kept, O_RDONLY);
    int64_t copied = from < 0 ? from : history_copy_range(from, to, 0, INT64_MAX);
    uint64_t size =
        file->patches.count ? file->patches.items[0]->record->after.size : file->stamp.size;
    int result = copied < 0
                     ? (int)copied
                     : result_of(ftruncate(to, (off_t)MAX(size, (uint64_t)lseek(to, 0, SEEK_END))));

    FOR_EACH (patch, file->patches)
        result = result ?: apply_patch(tree, patch, to, NULL);
    return result;
}

int restore_symlink(struct tree *tree, const struct tree_file *file, int directory,
                    const char *name)
{
    struct journal_place at = tree_place(tree, file->real ?: ".");
    char target[PATH_MAX] = "";

    if (file->real && readlinkat(at.directory, at.name, target, sizeof(target) - 1) < 0)
        return -errno;
    return result_of(symlinkat(file->real ? target : file->target ?: "", directory, name));
}

static int set_attributes(int fd, const struct stamp *stamp)
{
    /* The journal is not trusted with a program that would run as its owner. */
    mode_t allowed = S_ISDIR(stamp->mode) ? ALLPERMS : ACCESSPERMS | S_ISVTX;

    if (!S_ISLNK(stamp->mode) && chmod(fd_path(fd).text, stamp->mode & allowed) < 0)
        return -errno;
    return result_of(utimensat(
        fd, "", (struct timespec[]){{.tv_nsec = UTIME_OMIT}, stamp->modified}, AT_EMPTY_PATH));
}

static bool has_other_content(const struct tree_file *file, uint64_t size)
{
    FOR_EACH (patch, file->patches)
        if (patch->ranges.count || patch->record->before.size != size)
            return true;
    return false;
}

/* In place, as the guest's change was, so that other names and open descriptors follow. */
static int alter(struct restorer *restorer, const char *path, const struct tree_file *file,
                 bool with_content)
{
    AUTO_CLOSE int fd = with_content ? tree_open_file(restorer->tree, path, NULL, O_RDWR)
                                     : tree_open_place(restorer->tree, path);
    int result = fd < 0 ? fd : journal_alter(restorer->tree->journal, &restorer->change, fd, path);

    FOR_EACH (patch, file->patches)
        if (with_content)
            result = result ?: apply_patch(restorer->tree, patch, fd, &restorer->change);
    journal_expect(&restorer->change, &file->stamp);
    return finish(restorer, result ?: set_attributes(fd, &file->stamp));
}

static int move(struct restorer *restorer, struct journal_place from, struct journal_place to)
{
    if (from.directory < 0 || to.directory < 0)
        return MIN(from.directory, to.directory);
    return finish(restorer, journal_move(restorer->tree->journal, &restorer->change, from, to,
                                         RENAME_NOREPLACE)
                                ?: result_of(renameat2(from.directory, from.name, to.directory,
                                                       to.name, RENAME_NOREPLACE)));
}

static int make_directory(struct restorer *restorer, const char *path)
{
    struct journal_place at = tree_place(restorer->tree, path);

    if (at.directory < 0)
        return at.directory;
    return finish(restorer, journal_make(restorer->tree->journal, &restorer->change, at)
                                ?: result_of(mkdirat(at.directory, at.name, S_IRWXU)));
}

static int remove_at(struct restorer *restorer, struct journal_place at, bool is_directory)
{
    if (at.directory < 0)
        return at.directory;
    return finish(restorer, journal_remove(restorer->tree->journal, &restorer->change, at)
                                ?: result_of(unlinkat(at.directory, at.name,
                                                      is_directory ? AT_REMOVEDIR : 0)));
}

static struct journal_place draft_place(const struct restorer *restorer, const char *path)
{
    return (struct journal_place){restorer->drafts, paths_name(path), path};
}

/* Closes `from`, which may be an errno. */
static int draft_link(struct restorer *restorer, int from, struct journal_place draft)
{
    AUTO_CLOSE int fd = from;

    if (fd < 0)
        return fd;
    return finish(restorer, journal_link(restorer->tree->journal, &restorer->change, draft, fd)
                                ?: result_of(linkat(AT_FDCWD, fd_path(fd).text, draft.directory,
                                                    draft.name, AT_SYMLINK_FOLLOW)));
}

static int create(struct restorer *restorer, const struct tree_file *file,
                  struct journal_place draft)
{
    if (S_ISLNK(file->stamp.mode))
        return restore_symlink(restorer->tree, file, draft.directory, draft.name);
    if (S_ISFIFO(file->stamp.mode) || S_ISSOCK(file->stamp.mode))
        return result_of(
            mknodat(draft.directory, draft.name, file->stamp.mode & (S_IFMT | S_IRWXU), 0));

    AUTO_CLOSE int fd = result_of(openat(draft.directory, draft.name,
                                         O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
    int result = fd < 0 ? fd : restore_content(restorer->tree, file, fd);
    if (result < 0)
        unlinkat(draft.directory, draft.name, 0);
    return result;
}

static bool has_links_elsewhere(const struct tree_file *file)
{
    struct stat kept;

    return file->is_shared && (file->real || (file->kept && lstat(file->kept, &kept) == 0 &&
                                              S_ISREG(kept.st_mode) && kept.st_nlink > 1));
}

/* The file itself if it is on its way here, or has other names; or else a copy. */
static int make_draft(struct restorer *restorer, struct tree_file *file, const char *path,
                      int *flaw)
{
    struct journal_place draft = draft_place(restorer, path);
    struct tree *tree = restorer->tree;
    bool is_copy = false;
    int result;

    if (file->draft)
        return draft_link(restorer, tree_open_place(tree, file->draft), draft);
    if (file->is_leaving)
        result = move(restorer, tree_place(tree, file->real), draft);
    else if (has_links_elsewhere(file))
        result = draft_link(
            restorer, file->real ? tree_open_place(tree, file->real) : tree_open_kept(file->kept),
            draft);
    else
        is_copy = true;
    if (is_copy)
        result = finish(restorer, journal_make(restorer->tree->journal, &restorer->change, draft)
                                      ?: create(restorer, file, draft));
    if (result < 0)
        return result;
    file->draft = path;
    file->is_restored = !is_copy;
    if (is_copy || !file->real || tree_is_altered(file))
        *flaw =
            alter(restorer, path, file,
                  !is_copy && has_other_content(file, file->real ? file->found.size : UINT64_MAX));
    return 0;
}

static bool is_in_use(struct tree *tree, const struct difference *difference)
{
    if (!difference->have || !S_ISREG(difference->have->found.mode))
        return false;

    struct journal_place at = tree_place(tree, difference->path);
    return workspace_file_is_in_use(at.directory, at.name);
}

static bool are_directories(const struct difference *difference)
{
    return tree_is_directory(difference->want) && tree_is_directory(difference->have);
}

static bool is_replaced(const struct difference *difference)
{
    return difference->want != difference->have && !are_directories(difference);
}

static int take_away(struct restorer *restorer, const struct difference *difference)
{
    struct tree_file *have = difference->have;

    if (!have || !is_replaced(difference) ||
        (have->is_leaving && have->draft && strcmp(have->real, difference->path) == 0))
        return 0;

    int result =
        remove_at(restorer, tree_place(restorer->tree, difference->path), tree_is_directory(have));
    if (result == 0 && tree_is_directory(have)) {
        have->is_restored = true;
        tree_forget_place(restorer->tree);
    }
    return result;
}

static int put_in_place(struct restorer *restorer, const struct difference *difference,
                        const char *draft)
{
    struct tree_file *want = difference->want;

    if (draft)
        return move(restorer, draft_place(restorer, draft),
                    tree_place(restorer->tree, difference->path));
    if (tree_is_directory(want))
        return is_replaced(difference) ? make_directory(restorer, difference->path) : 0;
    if (!want || want->is_restored)
        return 0;
    want->is_restored = true;
    return alter(restorer, difference->path, want, has_other_content(want, want->found.size));
}

/* A file that was on its way goes back to where it was, if it can. */
static void drop_draft(struct restorer *restorer, const struct tree_file *file, const char *draft)
{
    if (!file->is_leaving || file->draft != draft ||
        move(restorer, draft_place(restorer, draft), tree_place(restorer->tree, file->real)) < 0)
        remove_at(restorer, draft_place(restorer, draft), false);
}

static void carry_out(struct restorer *restorer, const struct difference *const *all,
                      struct progress *progress, size_t count)
{
    struct tree *tree = restorer->tree;

    for (size_t i = 0; i < count; i++) {
        struct tree_file *have = all[i]->have;

        progress[i].result = is_in_use(tree, all[i]) ? -EWOULDBLOCK : 0;
        if (!progress[i].result && have && is_replaced(all[i]) &&
            strcmp(have->real, all[i]->path) == 0)
            have->is_leaving = true;
    }
    for (size_t i = 0; i < count; i++) {
        if (progress[i].result || !all[i]->want || tree_is_directory(all[i]->want) ||
            !is_replaced(all[i]))
            continue;

        const char *draft = pool_format(tree->pool, "%s/%zu", restorer->drafts_path, i);
        if ((progress[i].result = make_draft(restorer, all[i]->want, draft, &progress[i].flaw)) ==
            0)
            progress[i].draft = draft;
    }
    for (size_t i = count; i--;)
        progress[i].result = progress[i].result ?: take_away(restorer, all[i]);
    for (size_t i = 0; i < count; i++) {
        progress[i].result =
            progress[i].result ?: put_in_place(restorer, all[i], progress[i].draft);
        if (progress[i].result && progress[i].draft && all[i]->want)
            drop_draft(restorer, all[i]->want, progress[i].draft);
    }
    remove_at(restorer, tree_place(tree, restorer->drafts_path), true);
    for (size_t i = count; i--;) {
        if (progress[i].result || !tree_is_directory(all[i]->want))
            continue;
        progress[i].result = alter(restorer, all[i]->path, all[i]->want, false);
        if (are_directories(all[i]))
            all[i]->have->is_restored = true;
    }
}

static void report(struct pool *pool, const struct difference *difference, int result,
                   struct undone *undone)
{
    bool is_mere_time =
        are_directories(difference) && difference->want->stamp.mode == difference->have->found.mode;
    const char *reason = result == -EWOULDBLOCK ? "a program has it locked: end that program first"
                         : result == -EEXIST    ? "it has changed on the host since"
                                                : strerror(-result);

    if (is_mere_time || result == -ENOTEMPTY) /* what is in it speaks for it */
        return;
    if (result < 0)
        APPEND(pool, &undone->left, POOL_COPY(pool, (struct refusal){difference->path, reason}));
    else
        APPEND(pool, &undone->paths, difference->path);
}

int restore_tree(struct tree *tree, const struct rewound *rewound, struct undone *undone,
                 struct error *err)
{
    size_t count = rewound->differences.count;
    struct restorer restorer = {
        tree, .drafts_path = pool_format(tree->pool, ".agentvm-undo-%" PRIu64, clock_wall_ns())};
    struct progress *progress = pool_alloc(tree->pool, (count + 1) * sizeof(*progress));
    AUTO_CLOSE int drafts = restorer.drafts =
        make_directory(&restorer, restorer.drafts_path)
            ?: result_of(openat(tree->root.fd, restorer.drafts_path,
                                O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));

    if (drafts < 0)
        return error_code(err, -drafts, "cannot write in %s", tree->root.host);
    carry_out(&restorer, rewound->differences.items, progress, count);
    for (size_t i = 0; i < count; i++)
        report(tree->pool, rewound->differences.items[i], progress[i].result ?: progress[i].flaw,
               undone);
    return 0;
}
