#include "core/review/patch.h"

#include <fcntl.h>

#include "base/log.h"
#include "base/text.h"
#include "core/repository_view.h"
#include "core/review/commits.h"
#include "core/review/stage.h"

/* By the host's rules: a guest's .gitignore hides nothing. Nor does any hide what the host runs. */
void patch_mark_ignored(struct changes *changes)
{
    struct texts paths = {0};

    FOR_EACH (change, changes->items)
        if (change->is_chosen && !change->is_git && !change->host_runs && changes->record)
            APPEND(changes->pool, &paths, change->path);

    struct map ignored =
        repository_find_ignored(changes->pool, changes->root.host, paths, changes->asked_for);
    FOR_EACH (change, changes->items)
        change->is_ignored = map_get(&ignored, change->path);
}

static const char *status_of(const struct path_change *change)
{
    if (!change->guest.mode || S_ISDIR(change->guest.mode))
        return "deleted";
    return change->host.mode && !S_ISDIR(change->host.mode) ? "modified" : "added";
}

/* Git's patches know only whether the owner may execute a file. It passes over a line like this. */
static void show_mode(struct pool *pool, const struct path_change *change,
                      const struct patch_output *output)
{
    mode_t old = change->host.mode & ALLPERMS, new = change->wanted &ALLPERMS;
    mode_t readers = old & (S_IRUSR | S_IRGRP | S_IROTH);
    bool is_new = (change->host.mode ^ change->wanted) & S_IFMT;
    char name[4 * PATH_MAX];

    if (!change->wanted || S_ISLNK(change->wanted) ||
        (is_new ? !(new &S_IWOTH)
                : old == new || (S_ISREG(change->wanted) && (old ^ new) == readers >> 2)))
        return;
    text_escape(name, sizeof(name), change->path, strlen(change->path));

    const char *line = is_new ? pool_format(pool, "mode of new %03o %s", new, name)
                              : pool_format(pool, "mode change %03o => %03o %s", old, new, name);
    if (output)
        fprintf(output->file, "%s\n", line);
    else
        log_line("%s", line);
}

static int stage_both(struct changes *changes, struct path_change *change, bool has_lines,
                      struct error *err)
{
    if ((has_lines || (change->host_changed && !change->part)) &&
        stage_wanted(changes, change, err) < 0)
        return -1;
    if (has_lines && change->is_chosen)
        return stage_side(changes, change, SIDE_HOST, err);
    unlinkat(changes->stage, stage_name(change, SIDE_HOST).text, 0);
    unlinkat(changes->stage, stage_name(change, SIDE_WANTED).text, 0);
    return 0;
}

int patch_make(struct changes *changes, const struct patch_output *output, struct diff *diff,
               struct error *err)
{
    struct pool *pool = changes->pool;
    struct changed_file *files = pool_alloc(pool, (changes->items.count + 1) * sizeof(*files));

    patch_mark_ignored(changes);
    FOR_EACH (change, changes->items) {
        bool is_metadata = change->is_git && !change->host_runs;
        bool is_named = change->part == PART_PLAIN && texts_have(changes->asked_for, change->path);
        bool has_lines = (!is_metadata || is_named) && !change->is_ignored;

        if (change->is_chosen && stage_both(changes, change, has_lines, err) < 0)
            return -1;
        if (change->is_chosen && has_lines)
            show_mode(pool, change, output);
        if (!change->is_chosen || !change_is_of_file(change))
            continue;
        files[change->number] = (struct changed_file){change->path,
                                                      status_of(change),
                                                      .is_git = is_metadata,
                                                      .conflicts = change_conflicts(change),
                                                      .is_merged = change->is_merged,
                                                      .is_ignored = change->is_ignored,
                                                      .is_held = !changes->record};
        APPEND(pool, diff, &files[change->number]);
    }
    commits_describe(changes, files);
    if (comparison_run(pool, changes->stage_path, files, changes->items.count, output, err) < 0)
        return -1;
    return output ? commits_print_named(changes, output, err) : 0;
}
