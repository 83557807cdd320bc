#include "core/review/review.h"

#include <fcntl.h>
#include <libgen.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"
#include "core/launch.h"
#include "core/lifecycle.h"
#include "core/review/format_1.h"
#include "core/review/hunks.h"
#include "core/review/patch.h"
#include "core/review/release.h"
#include "core/review/renames.h"
#include "core/review/shown.h"
#include "core/review/stage.h"
#include "core/sandboxes.h"
#include "spec/state.h"

const struct shape discarded_shape = SHAPE(discarded, MEMBER(discarded, paths, "discarded", 0));

/* As review_name_for makes them: launch_name_for ends in ten hexadecimal digits. */
static bool is_workspaces_own(const char *name)
{
    const char *suffix = name + strlen(name) - MIN(strlen(name), strlen("-0123456789-review"));

    return *suffix == '-' && strspn(suffix + 1, "0123456789abcdef") == 10 &&
           strcmp(suffix + 11, "-review") == 0;
}

static const struct spec *spec_if_reviewed(struct pool *pool, const char *name)
{
    const struct record *record = sandboxes_record(pool, name, &(struct error){0});
    const struct spec *spec = record ? record_spec(pool, record) : NULL;

    return spec && spec->workspace_mode == WORKSPACE_REVIEW ? spec : NULL;
}

static struct texts reviews_of(struct pool *pool, const char *directory, bool exactly)
{
    struct texts all = {0}, found = {0};

    sandboxes_of_directory(pool, directory, exactly, &all, &(struct error){0});
    FOR_EACH (name, all)
        if (spec_if_reviewed(pool, name))
            APPEND(pool, &found, name);
    return found;
}

/* It keeps its name when the workspace is renamed. */
const char *review_name_for(struct pool *pool, const char *workspace)
{
    struct texts existing = reviews_of(pool, workspace, true);

    FOR_EACH (name, existing)
        if (is_workspaces_own(name))
            return name;
    return pool_format(pool, "%s-review", launch_name_for(pool, workspace));
}

const char *review_hint_at_moved(struct pool *pool)
{
    struct texts names = {0};
    const char *hint = "";

    sandboxes_names(pool, &names, &(struct error){0});
    FOR_EACH (name, names) {
        const struct spec *spec = spec_if_reviewed(pool, name);

        if (spec && access(spec->workspace, F_OK) < 0)
            hint = pool_format(pool,
                               "%s. If this is what was %s: `agentvm-kvm update %s --workspace .`",
                               hint, spec->workspace, name);
    }
    return hint;
}

static bool holds_anything(const struct changes *changes)
{
    return changes->store.top >= 0 &&
           (held_has_entries(changes->store.new) || held_has_entries(changes->store.bases));
}

static const char *nearest_holding(struct pool *pool, const char *here)
{
    for (char *root = pool_format(pool, "%s", here); strcmp(root, "/") != 0; root = dirname(root)) {
        AUTO_CHANGES struct changes changes = {0};

        if (changes_open(pool, &changes, &(struct review_place){.root = root},
                         &(struct error){0}) == 0 &&
            holds_anything(&changes))
            return root;
    }
    return here;
}

int review_locate(struct pool *pool, const char *where, struct review_place *place,
                  struct error *err)
{
    *place = (struct review_place){0};
    if (!where || workspace_is_path(where)) {
        if (!(place->root = pool_adopt(pool, realpath(where ?: ".", NULL))))
            return error_errno(err, "cannot use %s", where ?: "the current directory");

        struct texts reviews = where ? (struct texts){0} : reviews_of(pool, place->root, false);
        if (reviews.count > 1)
            return error_usage(err, "this directory has several sandboxes; name one of:%s",
                               texts_join(pool, reviews, " ", ""));
        if (!reviews.count) {
            place->root = where ? place->root : nearest_holding(pool, place->root);
            return 0;
        }
        where = reviews.items[0];
    }

    const struct record *record =
        record_check_name(where, err) < 0 ? NULL : sandboxes_record(pool, where, err);
    const struct spec *spec = record ? record_spec(pool, record) : NULL;
    if (spec && !spec->workspace)
        return error_usage(err, "the sandbox %s has no workspace: name the directory of a share",
                           where);
    if (spec)
        *place = (struct review_place){spec->workspace_mode == WORKSPACE_REVIEW ? where : NULL,
                                       spec->workspace};
    return spec ? 0 : -1;
}

enum purpose {
    TO_STAGE = 1 << 0,
    TO_CHANGE = 1 << 1,
};

static int load(struct caller *caller, struct changes *changes, const struct review_place *place,
                unsigned purpose, struct error *err)
{
    if ((place->sandbox && format_1_migrate(caller, place, err) < 0) ||
        changes_open(caller->pool, changes, place, err) < 0 ||
        (purpose & TO_STAGE && changes->store.top >= 0 && stage_open(changes, err) < 0) ||
        (purpose & TO_CHANGE && changes_lock(changes, true, err) < 0) ||
        changes_load(changes, false, err) < 0)
        return -1;
    if (changes->unreachable)
        caller_warn(caller, "what is below %.200s... is left out: its path is too long",
                    changes->unreachable);
    return 0;
}

/* So that the guest follows the host again in what it has not really changed. */
static bool tidy(struct pool *pool, struct changes *changes, const struct review_place *place)
{
    struct error ignored;

    if (changes_open(pool, changes, place, &ignored) < 0 || !holds_anything(changes))
        return false;

    bool is_free = changes_lock(changes, false, &ignored) == 0; /* a run waits for no prompt */
    if (changes_load(changes, place->sandbox, &ignored) < 0)
        return false;
    if (is_free)
        release_settled(changes);
    if (is_free && !changes_count_files(changes) && !place->sandbox)
        shown_forget(changes);
    return true;
}

struct texts review_list_held(struct pool *pool, const char *root, uint64_t since_ns)
{
    AUTO_CHANGES struct changes changes = {0};
    struct texts paths = {0};
    bool is_news = false;

    if (!tidy(pool, &changes, &(struct review_place){.root = root}))
        return paths;
    FOR_EACH (change, changes.items) {
        if (change->weight == WEIGHT_REAL && change_is_of_file(change)) {
            APPEND(pool, &paths, change->path);
            is_news |= MAX(change->based_ns, change->written_ns) + FILE_CLOCK_TICK_NS >= since_ns;
        }
    }
    return is_news ? paths : (struct texts){0};
}

void review_forget_removals(struct pool *pool, const char *root, uint64_t since_ns)
{
    AUTO_CHANGES struct changes changes = {0};
    struct error ignored;

    if (changes_open(pool, &changes, &(struct review_place){.root = root}, &ignored) == 0 &&
        holds_anything(&changes) && changes_lock(&changes, true, &ignored) == 0 &&
        changes_load(&changes, false, &ignored) == 0)
        release_removals(&changes, since_ns - FILE_CLOCK_TICK_NS);
}

void review_prepare_run(struct pool *pool, const char *name)
{
    const char *whole = state_path(
        pool, pool_format(pool, "%s/" HELD_DIRECTORY "/" HELD_WHOLE, name), &(struct error){0});
    const struct spec *spec =
        whole && access(whole, F_OK) == 0 ? spec_if_reviewed(pool, name) : NULL;
    AUTO_CHANGES struct changes changes = {0};

    if (spec)
        tidy(pool, &changes, &(struct review_place){name, spec->workspace});
}

int review_finish_run(struct caller *caller, const char *name, struct error *err)
{
    const struct description *sandbox =
        is_workspaces_own(name) && spec_if_reviewed(caller->pool, name)
            ? sandboxes_describe(caller->pool, name, false, err)
            : NULL;

    if (!sandbox || !sandbox->status->vitals || sandbox->status->vitals->commands)
        return 0;
    return lifecycle_stop(caller, name, err);
}

int review_check_applied(struct caller *caller, const char *name, struct error *err)
{
    const struct spec *spec = spec_if_reviewed(caller->pool, name);
    AUTO_CHANGES struct changes changes = {0};

    if (!spec)
        return 0;
    if (load(caller, &changes, &(struct review_place){name, spec->workspace}, 0, err) < 0)
        return error_wrap(err, "cannot tell whether %s has changes, which --force would drop",
                          name);

    size_t count = changes_count_files(&changes);
    if (count)
        return error_of(err, ERROR_REFUSED,
                        "%s has changes to %zu file%s: `agentvm-kvm apply` keeps them, and "
                        "--force drops them",
                        name, count, count == 1 ? "" : "s");
    return 0;
}

int review_diff(struct caller *caller, const struct review_place *place, struct texts paths,
                const struct patch_output *output, struct diff *diff, struct error *err)
{
    AUTO_CHANGES struct changes changes = {0};

    if (load(caller, &changes, place, TO_STAGE, err) < 0)
        return -1;

    /* In a live share a path may mean the history alone. */
    if (changes_choose(&changes, paths, WEIGHT_REAL, err) < 0 && place->sandbox)
        return -1;
    if (changes.store.top < 0 || (!place->sandbox && !changes.items.count))
        return 0;
    shown_await_tick(&changes);
    if (patch_make(&changes, output, diff, err) < 0)
        return -1;
    return shown_record(&changes, output, err);
}

static bool is_at_rest(const char *name)
{
    AUTO_CLOSE int dir = state_open(name, &(struct error){0});

    return dir >= 0 && !state_is_locked(dir) && !state_has_memory(dir);
}

/* Once nothing is held back, the next changes begin afresh, and a workspace's own sandbox goes. */
static int conclude(struct caller *caller, const struct review_place *place, bool may_erase,
                    struct error *err)
{
    AUTO_CHANGES struct changes changes = {0};

    may_erase &= place->sandbox && is_workspaces_own(place->sandbox) && is_at_rest(place->sandbox);
    if (changes_open(caller->pool, &changes, place, err) < 0 ||
        changes_load(&changes, false, err) < 0)
        return -1;
    if (changes_count_files(&changes))
        return 0;
    shown_forget(&changes);
    return may_erase && is_at_rest(place->sandbox) ? lifecycle_erase(place->sandbox, err) : 0;
}

static int choose(struct changes *changes, struct texts paths, enum weight at_most,
                  struct error *err)
{
    if (!changes->record && !changes->items.count)
        return error_of(err, ERROR_NOT_FOUND,
                        "no change is held back in %s, and it has no sandbox in review mode%s",
                        changes->root.host, review_hint_at_moved(changes->pool));
    return changes_choose(changes, paths, at_most, err);
}

/* Git's own files, and those that it ignores, are not read hunk by hunk. */
static void choose_readable(struct changes *changes)
{
    patch_mark_ignored(changes);
    FOR_EACH (change, changes->items)
        change->is_chosen &= !change->is_ignored && (!change->is_git || change->host_runs) &&
                             (change_is_of_file(change) || !change->guest.mode);
}

static int write_chosen(struct caller *caller, const struct review_place *place, struct texts paths,
                        unsigned flags, struct applied *applied, struct error *err)
{
    AUTO_CHANGES struct changes changes = {0};

    if (load(caller, &changes, place, TO_STAGE | TO_CHANGE, err) < 0 ||
        choose(&changes, paths, WEIGHT_REAL, err) < 0)
        return -1;
    if (flags & APPLY_ASKS)
        choose_readable(&changes);
    else if (shown_check(&changes, err) < 0)
        return -1;
    shown_await_tick(&changes);
    FOR_EACH (change, changes.items)
        if (change->is_chosen && stage_wanted(&changes, change, err) < 0)
            return -1;
    if (flags & APPLY_ASKS && hunks_choose(caller, &changes, flags & APPLY_FORCE, err) < 0)
        return -1;
    renames_connect(&changes);
    if (apply_changes(&changes, flags & APPLY_FORCE, applied, err) < 0)
        return -1;
    release_settled(&changes);
    return 0;
}

int review_apply(struct caller *caller, const struct review_place *place, struct texts paths,
                 unsigned flags, struct applied *applied, struct error *err)
{
    if (flags & APPLY_ASKS && !(caller->ask && caller->show))
        return error_usage(err, "--patch asks questions, so it needs a terminal");
    if (write_chosen(caller, place, paths, flags, applied, err) < 0)
        return -1;
    if (!applied->refused.count)
        return conclude(caller, place, !paths.count, err);
    applied->kind = error_kind_names[ERROR_REFUSED];
    applied->error = place->sandbox
                         ? pool_format(caller->pool, "%zu of the changes stay in the sandbox %s",
                                       applied->refused.count, place->sandbox)
                         : pool_format(caller->pool, "%zu of the changes stay held back",
                                       applied->refused.count);
    return 0;
}

static int drop_chosen(struct caller *caller, const struct review_place *place, struct texts paths,
                       struct discarded *discarded, struct error *err)
{
    AUTO_CHANGES struct changes changes = {0};

    if (load(caller, &changes, place, TO_CHANGE, err) < 0 ||
        choose(&changes, paths, WEIGHT_NONE, err) < 0)
        return -1;
    FOR_EACH (change, changes.items)
        if (change->is_chosen && change_is_of_file(change))
            APPEND(caller->pool, &discarded->paths, change->path);
    return release_meant(&changes, err);
}

int review_discard(struct caller *caller, const struct review_place *place, struct texts paths,
                   struct discarded *discarded, struct error *err)
{
    if (!paths.count)
        return error_usage(err, "discard needs paths after --. For all of the changes, give -- .");
    return drop_chosen(caller, place, paths, discarded, err) ?: conclude(caller, place, false, err);
}
