/* Showing what an undo would take back: both sides of each file are staged for git to compare. */
#include <fcntl.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/paths.h"
#include "core/history/history.h"
#include "core/repository_view.h"
#include "core/review/weigh.h"

#define COMPARED_MAX (256 * MIB) /* a larger file is only named in a patch */

static bool is_compared(const struct tree_file *file, const struct stamp *stamp)
{
    return file && (S_ISLNK(stamp->mode) || (S_ISREG(stamp->mode) && stamp->size <= COMPARED_MAX));
}

static int stage_side(struct tree *tree, const char *path, const struct tree_file *file)
{
    if (S_ISLNK(file->stamp.mode))
        return restore_symlink(tree, file, AT_FDCWD, path);

    AUTO_CLOSE int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
                             S_IRUSR | S_IWUSR | (file->stamp.mode & S_IXUSR));
    return fd < 0 ? -errno : restore_content(tree, file, fd);
}

static const char *read_ref(struct tree *tree, const char *path, const struct tree_file *file)
{
    char *text = file && S_ISREG(file->stamp.mode) && file->stamp.size < PATH_MAX &&
                         stage_side(tree, path, file) == 0
                     ? file_read(AT_FDCWD, path, PATH_MAX, NULL, &(struct error){0})
                     : NULL;

    unlink(path);
    return pool_adopt(tree->pool, text) ?: "";
}

static struct texts commits_of(struct tree *tree, const char *stage, const char *path,
                               const struct tree_file *old, const struct tree_file *now)
{
    struct pool *pool = tree->pool;
    const char *branch = repository_branch_of(path), *scratch = pool_format(pool, "%s/ref", stage);
    const char *before = repository_parse_id(pool, read_ref(tree, scratch, old));
    struct texts others =
        TEXTS(pool_format(pool, "--exclude=%s", branch), "--branches", "--remotes");
    int git_dir_length = (int)(branch - path) - (int)strlen("/refs/heads/");

    const char *tip = repository_parse_id(pool, read_ref(tree, scratch, now));
    struct git git = {GIT_LOCAL, "/",
                      .git_dir =
                          pool_format(pool, "%s/%.*s", tree->root.host, git_dir_length, path)};
    return tip ? repository_list_commits(pool, git, tip, before ? TEXTS(before) : others)
               : (struct texts){0};
}

static bool is_added(const struct difference *difference)
{
    return !difference->want || tree_is_directory(difference->want);
}

/* Those with no lines. An ignored file that has gone or changed is shown: it can be a .env. */
static struct map find_counted(struct tree *tree, const struct rewound *rewound,
                               struct texts asked_for)
{
    struct texts added = {0}, relative = {0};

    FOR_EACH (difference, rewound->differences)
        if (is_added(difference) && !path_git_length(difference->path))
            APPEND(tree->pool, &added, difference->path);
    FOR_EACH (given, asked_for)
        APPEND(tree->pool, &relative,
               guard_below(workspace_locate(tree->pool, tree->root.host, given), tree->root.host)
                   ?: ".");

    struct map counted = repository_find_ignored(tree->pool, tree->root.host, added, relative);
    FOR_EACH (difference, rewound->differences)
        if (path_git_length(difference->path) && !texts_have(relative, difference->path))
            map_put(tree->pool, &counted, difference->path, difference);
    return counted;
}

static int stage_both(struct tree *tree, const char *stage, size_t index,
                      const struct difference *difference, bool is_counted,
                      struct changed_file *file, struct error *err)
{
    const struct tree_file *old = tree_is_directory(difference->want) ? NULL : difference->want;
    const struct tree_file *have = tree_is_directory(difference->have) ? NULL : difference->have;
    const struct tree_file now =
        have ? (struct tree_file){have->found, .real = difference->path} : (struct tree_file){0};
    int result = 0;

    *file = (struct changed_file){difference->path,
                                  !old   ? "added"
                                  : have ? "modified"
                                         : "deleted",
                                  .is_git = path_git_length(difference->path),
                                  .is_ignored = is_counted && !path_git_length(difference->path)};
    file->is_binary =
        (old && !is_compared(old, &old->stamp)) || (have && !is_compared(have, &have->found));
    if (file->is_git && have && repository_branch_of(file->path))
        file->commits = commits_of(tree, stage, file->path, old, &now);
    if (is_counted || file->is_binary)
        return 0;
    if (old)
        result = stage_side(tree, pool_format(tree->pool, "%s/a/%07zu", stage, index), old);
    if (have && result == 0)
        result = stage_side(tree, pool_format(tree->pool, "%s/b/%07zu", stage, index), &now);
    return result < 0 ? error_code(err, -result, "cannot compare %s", difference->path) : 0;
}

/* As `git reset --hard` writes many a file anew. */
static bool has_only_another_time(struct tree *tree, const char *stage, size_t index,
                                  const struct difference *difference)
{
    const struct tree_file *old = difference->want, *now = difference->have;
    const char *one = pool_format(tree->pool, "%s/a/%07zu", stage, index);
    const char *other = pool_format(tree->pool, "%s/b/%07zu", stage, index);

    if (!old || !now || !S_ISREG(old->stamp.mode) || old->stamp.mode != now->found.mode ||
        old->stamp.size != now->found.size)
        return false;

    AUTO_CLOSE int before = open(one, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int after = open(other, O_RDONLY | O_CLOEXEC);
    return before >= 0 && files_agree(before, after, old->stamp.size) && unlink(one) == 0 &&
           unlink(other) == 0;
}

static int compare(struct tree *tree, const struct rewound *rewound, struct map counted,
                   const char *stage, const struct patch_output *output, struct diff *diff,
                   struct error *err)
{
    struct pool *pool = tree->pool;
    struct changed_file *files =
        pool_alloc(pool, (rewound->differences.count + 1) * sizeof(*files));
    size_t count = 0;

    if (mkdir(pool_format(pool, "%s/a", stage), S_IRWXU) < 0 ||
        mkdir(pool_format(pool, "%s/b", stage), S_IRWXU) < 0)
        return error_errno(err, "cannot use %s", stage);
    FOR_EACH (difference, rewound->differences) {
        if (is_added(difference) && (!difference->have || tree_is_directory(difference->have)))
            continue;
        if (stage_both(tree, stage, count, difference, map_get(&counted, difference->path),
                       &files[count], err) < 0)
            return -1;
        if (!has_only_another_time(tree, stage, count, difference))
            APPEND(pool, diff, &files[count++]);
    }
    FOR_EACH (path, rewound->left)
        APPEND(
            pool, diff,
            POOL_COPY(pool, (struct changed_file){path, "modified", .is_git = path_git_length(path),
                                                  .conflicts = true}));
    return comparison_run(pool, stage, files, count, output, err);
}

int history_diff(struct pool *pool, const struct selection *selection,
                 const struct patch_output *output, struct diff *diff, struct error *err)
{
    AUTO_TREE struct tree tree = {0};
    struct rewound rewound = {0};

    if (history_rewind(pool, selection, NULL, &tree, &rewound, &(const struct step *){NULL}, err) <
        0)
        return -1;

    AUTO_CLOSE int cache = paths_open_user(PATHS_CACHE, "", err);
    char *stage = cache < 0 ? NULL : pool_adopt(pool, paths_user(PATHS_CACHE, "diff-XXXXXX", err));
    if (!stage || !mkdtemp(stage))
        return stage ? error_errno(err, "cannot make %s", stage) : -1;

    int result = compare(&tree, &rewound, find_counted(&tree, &rewound, selection->paths), stage,
                         output, diff, err);
    file_remove_tree(stage, &(struct error){0});
    return result;
}
