#include "core/history/history.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <libgen.h>
#include <sys/file.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "core/review/review.h"
#include "core/sandboxes.h"
#include "guard/outer.h"

#define CONFLICT "it has changed on the host since"
#define WORKED_IN                                                                                  \
    "you have worked in this repository since, so its branches and commits stay as they are; "     \
    "naming it after -- takes back what you have not changed"

static const char *share_of(struct pool *pool, const char *root, struct error *err)
{
    AUTO_CLOSE int fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);

    return fd < 0 ? AS_NULL(error_errno(err, "cannot open %s", root)) : history_path(pool, fd, err);
}

static struct history_runs runs_of(struct pool *pool, const char *root)
{
    const char *share = share_of(pool, root, &(struct error){0});
    struct history_runs runs = {0};

    if (share)
        history_list_runs(pool, share, &runs);
    return runs;
}

int history_locate(struct pool *pool, struct selection *selection, const char *where,
                   struct error *err)
{
    if (where && !workspace_is_path(where)) {
        const struct record *record = sandboxes_record(pool, where, err);

        if (!record && err->kind == ERROR_NOT_FOUND)
            return error_of(err, ERROR_NOT_FOUND,
                            "there is no sandbox named %s: a step goes after --to or --since, and "
                            "a path after --",
                            where);
        if (record && !(selection->root = record_spec(pool, record)->workspace))
            return error_usage(
                err, "the sandbox %s has no workspace: name the directory of a share", where);
        selection->sandbox = where;
        return record ? 0 : -1;
    }
    if (!(selection->root = pool_adopt(pool, realpath(where ?: ".", NULL))))
        return error_errno(err, "cannot use %s", where ?: "the current directory");
    for (char *place = pool_format(pool, "%s", selection->root); strcmp(place, "/") != 0;
         place = dirname(place)) {
        if (!runs_of(pool, place).count)
            continue;
        if (where && strcmp(place, selection->root) != 0)
            return error_usage(err, "%s is a part of the share %s: a path goes after --", where,
                               place);
        selection->root = place;
        break;
    }
    return 0;
}

static int compare_deepest_first(const void *left, const void *right)
{
    return strcmp(*(const char *const *)right, *(const char *const *)left);
}

struct texts history_roots(struct pool *pool, const struct spec *spec)
{
    struct texts roots = {0};
    struct stat file;

    if (spec->workspace && spec->workspace_mode == WORKSPACE_LIVE) {
        const char *repository = guard_find_outer(pool, spec->workspace).common;

        APPEND(pool, &roots, spec->workspace);
        if (repository)
            APPEND(pool, &roots, repository);
    }
    FOR_EACH (mount, spec->mounts) {
        char *root = mount->read_only ? NULL : pool_adopt(pool, realpath(mount->host, NULL));

        if (root && stat(root, &file) == 0 && !S_ISDIR(file.st_mode))
            root = dirname(root);
        if (root && !texts_have(roots, root))
            APPEND(pool, &roots, root);
    }
    if (roots.count)
        qsort(roots.items, roots.count, sizeof(void *), compare_deepest_first);
    return roots;
}

static int load(struct pool *pool, const char *root, uint64_t since_ns, struct steps *steps,
                struct error *err)
{
    const char *share = share_of(pool, root, err);

    if (!share)
        return -1;
    *steps = steps_load(pool, share, since_ns);
    return 0;
}

int history_list(struct pool *pool, const char *root, struct steps *steps, struct error *err)
{
    struct steps all = {0};

    if (load(pool, root, 0, &all, err) < 0)
        return -1;
    FOR_EACH (step, all)
        if (step->files || step->damage)
            APPEND(pool, steps, step);
    return 0;
}

/* From the share's top, where "" is all of it. */
static int locate_paths(struct pool *pool, const struct selection *selection, struct texts *paths,
                        struct error *err)
{
    FOR_EACH (given, selection->paths) {
        const char *path = workspace_locate(pool, selection->root, given);

        if (!*given || !paths_is_within(path, selection->root))
            return error_usage(err, "'%s' is not in %s", given, selection->root);
        APPEND(pool, paths, guard_below(path, selection->root) ?: "");
    }
    return 0;
}

static bool is_at_or_below(const char *path, const char *directory)
{
    return !*directory || paths_is_within(path, directory);
}

/* `above` takes in the directories on the way to a chosen path too. */
static bool is_chosen(struct texts chosen, const char *path, bool above)
{
    FOR_EACH (wanted, chosen)
        if (is_at_or_below(path, wanted) || (above && is_at_or_below(wanted, path)))
            return true;
    return !chosen.count;
}

static const struct step *find_first(struct steps all, const struct selection *selection,
                                     struct texts chosen)
{
    for (size_t i = all.count; i--;) {
        const struct step *step = all.items[i];

        if (selection->step && strcmp(step->id, selection->step) == 0)
            return step;
        if (selection->step ||
            (selection->sandbox && !text_equals(step->sandbox, selection->sandbox)))
            continue;
        if (step->damage) /* it may be the one, so an earlier run must not stand in for it */
            return step;
        FOR_EACH (path, step->paths)
            if (is_chosen(chosen, path, true))
                return step;
    }
    return NULL;
}

static int select_steps(struct pool *pool, const struct selection *selection, struct texts chosen,
                        struct steps *steps, struct error *err)
{
    struct steps all = {0};

    if (load(pool, selection->root, selection->since_ns, &all, err) < 0)
        return -1;

    const struct step *found = selection->since_ns ? NULL : find_first(all, selection, chosen);
    if (!found && selection->step)
        return error_of(err, ERROR_NOT_FOUND,
                        "%s has no step %.100s: `agentvm-kvm history` lists them", selection->root,
                        selection->step);
    if (!found && !selection->since_ns)
        return error_of(err, ERROR_NOT_FOUND, "the history of %s has no change%s", selection->root,
                        chosen.count ? " at that path" : "");
    FOR_EACH (step, all) {
        bool is_meant;

        if (selection->runs.count)
            is_meant = step->began_ns >= selection->since_ns &&
                       texts_have(selection->runs, paths_name(step->run->path));
        else if (selection->since_ns)
            is_meant = step->began_ns >= selection->since_ns &&
                       (!step->sandbox || strcmp(step->sandbox, selection->sandbox) == 0);
        else if (selection->step)
            is_meant = step->began_ns >= found->began_ns;
        else
            is_meant =
                step->run == found->run || (step->began_ns > found->began_ns && !step->files);
        if (is_meant)
            APPEND(pool, steps, step);
    }
    return 0;
}

/* What a damaged step has changed counts as the host's doing, and so is never overwritten. */
static int note_damages(struct pool *pool, const struct selection *selection, struct steps steps,
                        struct texts *damages, struct error *err)
{
    FOR_EACH (step, steps)
        if (step->damage)
            APPEND(
                pool, damages,
                pool_format(pool, "step %s cannot be taken back, as %s", step->id, step->damage));
    if (damages->count && damages->count == steps.count && !selection->since_ns)
        return error_of(err, ERROR_REFUSED,
                        "%s: name an earlier step of `agentvm-kvm history` to go back past it",
                        damages->items[0]);
    return 0;
}

int history_rewind(struct pool *pool, const struct selection *selection, struct journal *journal,
                   struct tree *tree, struct rewound *result, const struct step **first,
                   struct error *err)
{
    struct texts chosen = {0};
    struct steps steps = {0};
    struct rewound all = {0};

    if (locate_paths(pool, selection, &chosen, err) < 0 ||
        select_steps(pool, selection, chosen, &steps, err) < 0 ||
        note_damages(pool, selection, steps, &result->damages, err) < 0)
        return -1;
    FOR_EACH (damage, result->damages)
        if (selection->caller && !journal) /* an undo has it among what is left */
            caller_warn(selection->caller, "warning: %s", damage);
    *first = steps.count ? steps.items[0] : NULL;
    FOR_EACH (path, chosen)
        all.overrules |= fnmatch("*.git", path, 0) == 0;
    if (tree_open(tree, pool, selection->root, journal, err) < 0 ||
        rewind_tree(tree, steps, &all, err) < 0)
        return -1;
    FOR_EACH (difference, all.differences)
        if (is_chosen(chosen, difference->path,
                      tree_is_directory(difference->want) && !difference->have))
            APPEND(pool, &result->differences, difference);
    FOR_EACH (path, all.left)
        if (is_chosen(chosen, path, false))
            APPEND(pool, &result->left, path);
    FOR_EACH (path, all.repositories_left)
        if (is_chosen(chosen, path, true))
            APPEND(pool, &result->repositories_left, path);
    return 0;
}

static const char *label_of(struct pool *pool, const struct selection *selection)
{
    if (selection->since_ns && selection->sandbox)
        return pool_format(pool, "undo %s", selection->sandbox);
    return pool_format(pool, "undo%s%s%s%s", selection->step ? " --to " : "", selection->step ?: "",
                       selection->paths.count ? " --" : "",
                       texts_join(pool, selection->paths, " ", ""));
}

static int take_back(struct pool *pool, const struct selection *selection, struct journal *journal,
                     struct undone *undone, struct error *err)
{
    AUTO_TREE struct tree tree = {0};
    struct rewound rewound = {0};

    if (history_rewind(pool, selection, journal, &tree, &rewound, &undone->first, err) < 0)
        return -1;
    FOR_EACH (damage, rewound.damages)
        APPEND(pool, &undone->left, POOL_COPY(pool, (struct refusal){".", damage}));
    FOR_EACH (path, rewound.left)
        APPEND(pool, &undone->left, POOL_COPY(pool, (struct refusal){path, CONFLICT}));
    FOR_EACH (path, rewound.repositories_left)
        APPEND(pool, &undone->left, POOL_COPY(pool, (struct refusal){path, WORKED_IN}));
    FOR_EACH (path, tree.too_long)
        APPEND(pool, &undone->left,
               POOL_COPY(pool, (struct refusal){path, strerror(ENAMETOOLONG)}));
    return rewound.differences.count ? restore_tree(&tree, &rewound, undone, err) : 0;
}

/* `now_ns` names the undo's own run. */
static int undo_share(struct pool *pool, const struct selection *selection, uint64_t now_ns,
                      struct undone *undone, struct error *err)
{
    const char *share = share_of(pool, selection->root, err), *path;
    AUTO_CLOSE int lock = share ? file_open_dir(share, err) : -1;

    if (lock < 0)
        return -1;
    if (TEMP_FAILURE_RETRY(flock(lock, LOCK_EX)) < 0)
        return error_errno(err, "cannot lock %s", share);

    AUTO_CLOSE int root = open(selection->root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int writer = history_open_writer(pool, root, "", &path, err);
    struct journal_cue cue = {UINT64_MAX, .run = now_ns};
    struct journal journal = {writer, &cue, .is_one_step = true};
    if (writer < 0)
        return -1;
    snprintf(cue.label, sizeof(cue.label), "%s", label_of(pool, selection));

    int result = take_back(pool, selection, &journal, undone, err);
    journal_close(&journal);
    rmdir(path); /* if it has changed nothing */
    if (result == 0 && undone->first && !selection->paths.count)
        review_forget_removals(pool, selection->root,
                               selection->step
                                   ? undone->first->began_ns
                                   : strtoull(paths_name(undone->first->run->path), NULL, 10));
    return result;
}

/* A run has the same name in each share: the time at which it began. */
static uint64_t last_run_of(struct pool *pool, const char *sandbox, struct texts roots)
{
    uint64_t last = 0;

    FOR_EACH (root, roots) {
        struct steps steps = {0};

        history_list(pool, root, &steps, &(struct error){0});
        FOR_EACH (step, steps)
            if (text_equals(step->sandbox, sandbox) &&
                !(step->files == 1 && !strcmp(step->paths.items[0], "index")))
                last = MAX(last, strtoull(paths_name(step->run->path), NULL, 10));
    }
    return last;
}

/* Takes back what `selection` means in each of `roots`, whichever root it has itself. */
static int undo_shares(struct pool *pool, struct selection selection, struct texts roots,
                       struct undone *undone, struct error *err)
{
    uint64_t now_ns = clock_wall_ns();

    FOR_EACH (root, roots) {
        const char *prefix = text_equals(root, undone->root) ? "" : pool_format(pool, "%s/", root);
        struct undone part = {0};

        selection.root = root;
        if (runs_of(pool, root).count && undo_share(pool, &selection, now_ns, &part, err) < 0)
            return -1;
        undone->first = undone->first ?: part.first;
        FOR_EACH (path, part.paths)
            APPEND(pool, &undone->paths, pool_format(pool, "%s%s", prefix, path));
        FOR_EACH (left, part.left)
            APPEND(pool, &undone->left,
                   POOL_COPY(pool, (struct refusal){pool_format(pool, "%s%s", prefix, left->path),
                                                    left->reason}));
    }
    return 0;
}

/* A mere look rewrites the index. */
static bool has_changed_below(const struct step *step, const char *directory)
{
    FOR_EACH (path, step->paths)
        if (is_at_or_below(path, directory) && strcmp(paths_name(path), "index") != 0)
            return true;
    return false;
}

/*
 * Other worktrees' sandboxes change the repository too. This one's runs are those that have changed
 * its files, or its own part of the repository.
 */
static struct selection select_worktrees_runs(struct pool *pool, const struct selection *given,
                                              struct outer_repository outer)
{
    struct steps steps = {0}, in_repository = {0};
    struct selection selection = {0};

    history_list(pool, given->root, &steps, &(struct error){0});
    history_list(pool, outer.common, &in_repository, &(struct error){0});
    FOR_EACH (step, in_repository)
        if (has_changed_below(step, guard_below(outer.own, outer.common) ?: ""))
            APPEND(pool, &steps, step);
    FOR_EACH (step, steps) {
        const char *run = paths_name(step->run->path);

        APPEND(pool, &selection.runs, run);
        if (!given->step)
            selection.since_ns = MAX(selection.since_ns, strtoull(run, NULL, 10));
        else if (!strcmp(step->id, given->step))
            selection.since_ns = step->began_ns;
    }
    return selection;
}

int history_undo(struct pool *pool, const struct selection *selection, struct undone *undone,
                 struct error *err)
{
    struct outer_repository outer = guard_find_outer(pool, selection->root);
    struct selection whole = {0};
    struct texts roots = {0};

    undone->root = selection->root;
    if (selection->sandbox && !selection->step && !selection->paths.count) {
        const struct record *record = sandboxes_record(pool, selection->sandbox, err);

        if (!record)
            return -1;
        roots = history_roots(pool, record_spec(pool, record));
        whole.sandbox = selection->sandbox;
        whole.since_ns = selection->since_ns ?: last_run_of(pool, selection->sandbox, roots);
    } else if (outer.common && !selection->paths.count) {
        APPEND(pool, &roots, selection->root);
        APPEND(pool, &roots, outer.common);
        whole = select_worktrees_runs(pool, selection, outer);
    }
    return whole.since_ns ? undo_shares(pool, whole, roots, undone, err)
                          : undo_share(pool, selection, clock_wall_ns(), undone, err);
}

int history_check_whole(struct pool *pool, const char *root, uint64_t since_ns, struct error *err)
{
    const char *share = share_of(pool, root, err);

    if (share && history_horizon(share) >= since_ns)
        return error_of(err, ERROR_REFUSED, "the history of %s no longer goes back so far", root);
    return share ? 0 : -1;
}

uint64_t history_count(struct pool *pool, const struct selection *selection)
{
    struct steps steps = {0};
    struct map counted = {0};

    select_steps(pool, selection, (struct texts){0}, &steps, &(struct error){0});
    FOR_EACH (step, steps)
        FOR_EACH (path, step->paths) /* a repository's metadata counts as one */
            map_put(pool, &counted,
                    pool_format(pool, "%.*s", (int)(path_git_length(path) ?: strlen(path)), path),
                    path);
    return counted.count;
}

uint64_t history_size(struct pool *pool, const char *root)
{
    struct history_runs runs = runs_of(pool, root);
    uint64_t size = 0;

    FOR_EACH (run, runs)
        size += run->header.kept;
    return size;
}
