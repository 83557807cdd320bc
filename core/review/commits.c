/*
 * A commit or the index can hold what no file of the guest's does: a change that was discarded, or
 * one that is meant not to be seen. A checkout on the host would bring it out, so it is named.
 */
#include "core/review/commits.h"

#include <fcntl.h>
#include <fnmatch.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/git.h"
#include "base/paths.h"
#include "base/text.h"
#include "core/history/steps.h"
#include "core/repository_view.h"
#include "core/review/stage.h"
#include "core/review/weigh.h"

#define OBJECT "objects/@([0-9a-f][0-9a-f]/+([0-9a-f])|pack/pack-+([0-9a-f]).@(pack|idx))"

/* A path as git has it, from the top of its worktree. */
struct version {
    const char *path, *id; /* no id if it is removed */
};
struct versions LIST_OF(const struct version);

/* Only plain objects, so that git follows no link and reads no list of alternates of the guest's.
 */
static const char *stage_objects(struct changes *changes)
{
    const char *objects = pool_format(changes->pool, "%s/objects", changes->stage_path);

    if (mkdir(objects, S_IRWXU) < 0)
        return objects;
    FOR_EACH (change, changes->items) {
        const char *within =
            change->part == PART_OBJECT ? guard_below(change->path, change->git_dir) : NULL;

        if (!within || !S_ISREG(change->guest.mode) || fnmatch(OBJECT, within, FNM_EXTMATCH) != 0)
            continue;

        AUTO_CLOSE int parent = changes_open_parent(changes, true, change->path);
        const char *slash = strrchr(within, '/');
        mkdirat(changes->stage, pool_format(changes->pool, "%.*s", (int)(slash - within), within),
                S_IRWXU);
        held_copy(parent, slash + 1, changes->stage, within, true);
    }
    return objects;
}

static struct git git_of(struct changes *changes, const struct path_change *change)
{
    const char *objects = stage_objects(changes);

    return (struct git){GIT_LOCAL, changes->stage_path,
                        pool_format(changes->pool, "%s/%s", changes->root.host, change->git_dir),
                        .more_objects = objects};
}

static const char *tip_of(struct changes *changes, const struct path_change *change)
{
    bool can_have_commits = change->part == PART_HEAD ||
                            (change->part == PART_REF && repository_branch_of(change->path));

    return change->is_chosen && can_have_commits
               ? repository_parse_id(changes->pool, side_read(changes, change, SIDE_GUEST).bytes)
               : NULL;
}

/* The newest commit below the tip that the host has, or else the tree with nothing in it. */
static const char *fork_of(struct changes *changes, struct git git, const char *tip)
{
    struct texts lines =
        repository_ask(changes->pool, git, WORDS("rev-list", "--boundary", tip, "--not", "--all"));

    FOR_EACH (line, lines)
        if (*line == '-')
            return line + 1;
    return lines.count ? git_text(changes->pool, git, WORDS("hash-object", "-t", "tree", "--stdin"),
                                  &(struct error){0})
                       : NULL;
}

/* Of lines whose fields end in a tab and the path, the field that has the object's id. */
static struct version parse_version(struct pool *pool, const char *line, unsigned field)
{
    const char *tab = strchrnul(line, '\t');

    for (; field && line < tab; line++)
        field -= *line == ' ';

    const char *id = pool_format(pool, "%.*s", (int)strcspn(line, " \t"), line);
    return (struct version){tab + (*tab == '\t'), id[strspn(id, "0")] ? id : NULL};
}

static struct versions committed(struct changes *changes, struct git git, const char *tip)
{
    const char *fork = fork_of(changes, git, tip);
    struct texts lines =
        fork ? repository_ask(changes->pool, git,
                              WORDS("-c", "core.quotePath=false", "diff-tree", "-r", "--no-renames",
                                    "--ignore-submodules", fork, tip))
             : (struct texts){0};
    struct versions versions = {0};

    FOR_EACH (line, lines)
        APPEND(changes->pool, &versions,
               POOL_COPY(changes->pool, parse_version(changes->pool, line, 3)));
    return versions;
}

static struct texts entries_of(struct changes *changes, struct git git,
                               const struct path_change *index, enum side side)
{
    git.index =
        pool_format(changes->pool, "%s/%s", changes->stage_path, stage_name(index, side).text);
    if (stage_side(changes, index, side, &(struct error){0}) < 0)
        return (struct texts){0};
    return repository_ask(changes->pool, git,
                          WORDS("-c", "core.quotePath=false", "ls-files", "--stage"));
}

static struct versions staged(struct changes *changes, struct git git,
                              const struct path_change *index)
{
    struct pool *pool = changes->pool;
    struct texts before = entries_of(changes, git, index, SIDE_BASE);
    struct texts after = entries_of(changes, git, index, SIDE_GUEST);
    struct map old_lines = {0}, new_paths = {0};
    struct versions versions = {0};

    FOR_EACH (line, before)
        map_put(pool, &old_lines, line, line);
    FOR_EACH (line, after) {
        map_put(pool, &new_paths, strchrnul(line, '\t'), line);
        if (!map_get(&old_lines, line) && !text_begins(line, "160000")) /* a submodule's commit */
            APPEND(pool, &versions, POOL_COPY(pool, parse_version(pool, line, 1)));
    }
    FOR_EACH (line, before)
        if (!map_get(&new_paths, strchrnul(line, '\t')))
            APPEND(pool, &versions,
                   POOL_COPY(pool, (struct version){.path = parse_version(pool, line, 1).path}));
    return versions;
}

/* Copies the file that the guest sees there, as a blob would hold it. Returns false if there is
 * none. */
static bool stage_blob(struct changes *changes, const char *path, const char *name)
{
    const struct path_change *change = map_get(&changes->by_path, path);
    AUTO_CLOSE int source =
        !path_is_plain(path) ? -1
        : change             ? side_open(changes, change, SIDE_GUEST)
                             : side_open(changes, &(struct path_change){.path = path}, SIDE_HOST);

    if (source < 0)
        return false;
    unlinkat(changes->stage, name, 0);

    AUTO_CLOSE int copy =
        openat(changes->stage, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR);
    return file_copy_sparse(source, copy, &(struct error){0}) == 0;
}

/* Where a submodule's or a linked worktree's files lie is the guest's to say, so theirs all differ.
 */
static struct texts find_differing(struct changes *changes, struct git git, const char *git_dir,
                                   struct versions versions, struct map *named)
{
    struct pool *pool = changes->pool;
    const char *name = paths_name(git_dir);
    const char *top = strcmp(name, ".git") == 0
                          ? pool_format(pool, "%.*s", (int)(name - git_dir), git_dir)
                          : NULL;
    struct texts copies = {0}, differing = {0};
    bool *is_there = pool_alloc(pool, versions.count + 1);

    for (size_t i = 0; top && i < versions.count; i++) {
        const char *copy = pool_format(pool, "g/blob-%zu", i);

        if ((is_there[i] = stage_blob(
                 changes, pool_format(pool, "%s%s", top, versions.items[i]->path), copy)))
            APPEND(pool, &copies, copy);
    }
    git.input = texts_join(pool, copies, "", "\n");

    struct texts ids =
        repository_ask(pool, git, WORDS("hash-object", "--no-filters", "--stdin-paths"));
    for (size_t i = 0, next = 0; i < versions.count; i++) {
        const struct version *version = versions.items[i];
        const char *key = pool_format(pool, "%s %s %s", git_dir, version->id ?: "", version->path);
        bool agrees = is_there[i] ? next < ids.count && text_equals(ids.items[next++], version->id)
                                  : top && !version->id;

        if (!agrees && !map_get(named, key))
            APPEND(pool, &differing, pool_format(pool, "%s%s", top ?: "", version->path));
        map_put(pool, named, key, key);
    }
    return differing;
}

void commits_describe(struct changes *changes, struct changed_file *files)
{
    struct map named = {0};

    FOR_EACH (change, changes->items) {
        const char *tip = tip_of(changes, change);

        if (!tip)
            continue;

        struct git git = git_of(changes, change);
        files[change->number].commits =
            repository_list_commits(changes->pool, git, tip, TEXTS("--all"));
        files[change->number].differs_in =
            find_differing(changes, git, change->git_dir, committed(changes, git, tip), &named);
    }
    FOR_EACH (change, changes->items) {
        if (!change->is_chosen || change->part != PART_INDEX)
            continue;

        struct git git = git_of(changes, change);
        files[change->number].differs_in =
            find_differing(changes, git, change->git_dir, staged(changes, git, change), &named);
    }
}

int commits_print_named(struct changes *changes, const struct patch_output *output,
                        struct error *err)
{
    FOR_EACH (change, changes->items) {
        const char *tip =
            texts_have(changes->asked_for, change->path) ? tip_of(changes, change) : NULL;
        struct git git = tip ? git_of(changes, change) : (struct git){0};
        const char *fork = tip ? fork_of(changes, git, tip) : NULL;

        if (!fork)
            continue;

        const char *patch =
            git_text(changes->pool, git,
                     WORDS("diff-tree", "-p", "--no-ext-diff", "--no-textconv", fork, tip), err);
        if (!patch)
            return error_wrap(err, "git could not show the commits of %s", change->path);
        text_print(output->file, patch, strlen(patch));
        fputc('\n', output->file);
    }
    return 0;
}
