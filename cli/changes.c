/* `diff`, `apply` and `discard`. */
#include <inttypes.h>

#include "base/log.h"
#include "base/paths.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/print.h"
#include "core/review/review.h"
#include "proto/status.h"

#define NAMED_MAX 8 /* in a line that sums up */

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

static void print_stat(struct pool *pool, struct diff diff)
{
    struct table table = {.pool = pool};
    uint64_t files = 0, insertions = 0, deletions = 0;

    FOR_EACH (file, diff) {
        comparison_print_commits(file, &(struct patch_output){.file = stdout});
        if (file->is_git || file->is_ignored || file->renamed_to)
            continue;
        TABLE_ADD(&table, file->renamed_from ? "renamed" : file->status,
                  file->renamed_from ? pool_format(pool, "%s => %s", file->renamed_from, file->path)
                                     : file->path,
                  pool_format(pool, "%s%s",
                              file->is_binary ? "binary"
                                              : pool_format(pool, "+%" PRIu64 " -%" PRIu64,
                                                            file->insertions, file->deletions),
                              file->is_held ? "  (held back)" : ""));
        files++;
        insertions += file->insertions;
        deletions += file->deletions;
    }
    table_print(&table);
    if (files)
        printf("%" PRIu64 " file%s changed, +%" PRIu64 " -%" PRIu64 "\n", files, plural(files),
               insertions, deletions);
}

static const char *name_some(struct pool *pool, struct texts names)
{
    struct texts first = {names.items, MIN(names.count, NAMED_MAX), 0};

    return pool_format(pool, "%s%s", texts_join(pool, first, ", ", "") + strlen(", "),
                       names.count > NAMED_MAX ? ", ..." : "");
}

const char *cli_operand_for(struct pool *pool, const char *root)
{
    struct review_place place;

    if (!text_equals(pool_adopt(pool, getcwd(NULL, 0)), root))
        return pool_format(pool, " %s", root);
    return review_locate(pool, NULL, &place, &(struct error){0}) < 0 || place.sandbox ? " ." : "";
}

void cli_mention_held(struct pool *pool, const char *root, uint64_t since_ns)
{
    struct texts paths = review_list_held(pool, root, since_ns);
    const char *where = paths.count ? cli_operand_for(pool, root) : NULL;

    if (where)
        log_line("%zu change%s held back, as the host could run %s: %s. See `agentvm-kvm diff%s`, "
                 "then `apply%s` or `discard%s -- PATH`",
                 paths.count, paths.count == 1 ? " is" : "s are", paths.count == 1 ? "it" : "them",
                 name_some(pool, paths), where, where, where);
}

static void warn_of(struct pool *pool, struct diff diff)
{
    struct texts tops = {0}, held = {0};
    size_t of_git = 0, ignored = 0;

    FOR_EACH (file, diff) {
        size_t top = strcspn(file->path, "/");

        of_git += file->is_git;
        ignored += file->is_ignored;
        if (file->is_ignored && tops.count <= NAMED_MAX) {
            const char *name = pool_format(pool, "%.*s", (int)top + 1, file->path);

            if (!texts_have(tops, name))
                APPEND(pool, &tops, name);
        }
        if (file->is_git && !file->insertions && !file->deletions &&
            text_equals(file->status, "modified") && text_equals(paths_name(file->path), "config"))
            log_line("git's settings have changed: `agentvm-kvm diff -- %s` shows how", file->path);
        if (file->is_held)
            APPEND(pool, &held, file->path);
        if (file->conflicts)
            log_line("%s has changed on the host too", file->path);
        if (file->is_merged)
            log_line("%s has changed on the host too, and is shown merged", file->path);
    }
    if (ignored)
        log_line("not shown: %zu file%s that git ignores, in %s. Name a path to see it", ignored,
                 plural(ignored), name_some(pool, tops));
    if (of_git)
        log_line("git's own metadata has changed too, in %zu file%s: --json lists them", of_git,
                 plural(of_git));
    if (held.count)
        log_line("held back until `agentvm-kvm apply`: %s", name_some(pool, held));
}

static int locate(const struct invocation *invocation, struct review_place *place,
                  struct error *err)
{
    const char *where;

    if (cli_place(invocation, &where, err) < 0)
        return -1;
    return review_locate(invocation->pool, where, place, err);
}

/* Of a live share: its history, and unless a step is named, what it holds back. */
static int make_diff(const struct invocation *invocation, const struct patch_output *output,
                     struct diff *diff, struct error *err)
{
    struct review_place place = {0};
    struct selection selection;
    struct error of_history;

    if (cli_select(invocation, &selection, err) < 0 ||
        (!selection.step && locate(invocation, &place, err) < 0))
        return -1;

    int result =
        place.sandbox ? 0 : history_diff(invocation->pool, &selection, output, diff, &of_history);
    if (place.root && (result == 0 || of_history.kind == ERROR_NOT_FOUND) &&
        review_diff(invocation->caller, &place, invocation->rest, output, diff, err) < 0)
        return -1;
    if (place.sandbox && !invocation->options.json)
        cli_mention_held(invocation->pool, place.root, 0);
    if (result == 0 || (of_history.kind == ERROR_NOT_FOUND && diff->count))
        return 0;
    if (of_history.kind == ERROR_NOT_FOUND && !selection.step)
        return error_of(err, ERROR_NOT_FOUND, "%s%s", of_history.text,
                        review_hint_at_moved(invocation->pool));
    *err = of_history;
    return -1;
}

int cli_diff(const struct invocation *invocation, struct error *err)
{
    const struct options *flags = &invocation->options;
    const struct patch_output patch = {stdout, .escapes = isatty(STDOUT_FILENO)};
    struct diff diff = {0};

    if (make_diff(invocation, flags->json || flags->stat ? NULL : &patch, &diff, err) < 0)
        return -1;
    if (flags->json)
        return print_json_list(&changed_file_shape, &diff);
    if (flags->stat)
        print_stat(invocation->pool, diff);
    if (print_flush(err) < 0)
        return -1;
    warn_of(invocation->pool, diff);
    return 0;
}

void cli_print_paths(struct pool *pool, const char *verb, struct texts paths)
{
    struct table table = {.pool = pool};
    size_t of_git = 0;

    FOR_EACH (path, paths) {
        bool is_metadata =
            path_git_length(path) && (!strstr(path, "/hooks/") || strstr(path, ".sample"));

        of_git += is_metadata;
        if (!is_metadata)
            TABLE_ADD(&table, verb, path);
    }
    if (of_git)
        TABLE_ADD(&table, verb, pool_format(pool, "(%zu of git's own files)", of_git));
    table_print(&table);
    fflush(stdout);
}

int cli_apply(const struct invocation *invocation, struct error *err)
{
    const struct options *flags = &invocation->options;
    struct applied applied = {0};
    struct review_place place;

    if (locate(invocation, &place, err) < 0 ||
        review_apply(invocation->caller, &place, invocation->rest,
                     (flags->force ? APPLY_FORCE : 0) | (flags->patch ? APPLY_ASKS : 0), &applied,
                     err) < 0)
        return -1;
    if (flags->json) {
        print_json(&applied_shape, &applied);
    } else {
        cli_print_paths(invocation->pool, "applied", applied.paths);
        FOR_EACH (path, applied.merged)
            caller_notice(invocation->caller, "merged %s with your own change", path);
        FOR_EACH (refusal, applied.refused)
            log_line("refused %s: %s", refusal->path, refusal->reason);
    }
    if (applied.error)
        log_line("%s", applied.error);
    return applied.error ? STATUS_OUR_FAILURE : 0;
}

int cli_discard(const struct invocation *invocation, struct error *err)
{
    struct discarded discarded = {0};
    struct review_place place;

    if (locate(invocation, &place, err) < 0 ||
        review_discard(invocation->caller, &place, invocation->rest, &discarded, err) < 0)
        return -1;
    if (invocation->options.json)
        return print_json(&discarded_shape, &discarded);
    cli_print_paths(invocation->pool, "discarded", discarded.paths);
    return 0;
}
