/* `diff` and `apply`. */
#include "cli/review/review.h"

#include <string.h>

#include "base/log.h"
#include "cli/commands.h"
#include "cli/review/apply.h"
#include "cli/review/patch.h"
#include "cli/wake.h"
#include "sdk/launch.h"
#include "sdk/sandboxes.h"

char *review_name_for(const char *workspace)
{
    AUTO_FREE char *name = launch_name_for(workspace);

    return must_format("%s-review", name);
}

static bool is_kept_for_review_alone(const json_t *record)
{
    if (!record_is_review(record))
        return false;

    AUTO_FREE char *name =
        review_name_for(json_get_text(json_object_get(record, "options"), "workspace"));
    return strcmp(name, json_get_text(record, "name")) == 0;
}

int review_finish_run(const char *name, struct error *err)
{
    json_auto_t *record = sandboxes_record(name, &(struct error){0});

    return is_kept_for_review_alone(record) ? let_rest(name, true, 0, err) : 0;
}

/* Returns whether the guest had to be started, or -1. */
static int fetch(struct changes *changes, const char *name, char **paths, struct error *err)
{
    json_auto_t *record = name ? sandboxes_record(name, err) : NULL;

    if (!record)
        return -1;
    if (!record_is_review(record))
        return error_set(err, "the sandbox %s was not made with --workspace-mode review", name);

    int woken = wake(name, err);
    if (woken < 0 || let_rest(name, woken, changes_fetch(changes, name, paths, err), err) < 0)
        return -1;
    return woken;
}

static size_t count_files(const struct changes *changes)
{
    size_t count = 0;

    for (size_t i = 0; i < changes->count; i++)
        count += !changes->items[i].is_moot && change_is_of_file(&changes->items[i]);
    return count;
}

int review_check_applied(const char *name, struct error *err)
{
    json_auto_t *record = sandboxes_record(name, err);
    AUTO_CHANGES struct changes changes = {0};

    if (!record_is_review(record))
        return 0;
    if (fetch(&changes, name, (char *[]){NULL}, err) < 0)
        return error_wrap(err, "cannot tell whether %s has changes, which --force would drop",
                          name);
    if (count_files(&changes))
        return error_set(err,
                         "%s has changes to %zu files: `agentvm-kvm apply` keeps them, and "
                         "--force drops them",
                         name, count_files(&changes));
    return 0;
}

int cli_diff(const struct invocation *invocation, struct error *err)
{
    AUTO_FREE char *name = cli_sandbox_name(invocation, *invocation->operands, err);
    AUTO_CHANGES struct changes changes = {0};

    if (fetch(&changes, name, invocation->rest, err) < 0)
        return -1;
    if (json_get_flag(invocation->options, "json"))
        return patch_print(&changes, PATCH_JSON, err);
    return patch_print(&changes,
                       json_get_flag(invocation->options, "stat") ? PATCH_STAT : PATCH_TEXT, err);
}

static void print_report(const json_t *report)
{
    json_t *rows = json_array(), *item;
    size_t i;

    json_array_foreach (json_object_get(report, "applied"), i, item)
        json_array_append_new(rows, json_pack("[sO]", "applied", item));
    cli_print_table(rows);
    fflush(stdout);
    json_array_foreach (json_object_get(report, "refused"), i, item)
        log_line("refused %s: %s", json_get_text(item, "path"), json_get_text(item, "reason"));
}

int cli_apply(const struct invocation *invocation, struct error *err)
{
    AUTO_FREE char *name = cli_sandbox_name(invocation, *invocation->operands, err);
    AUTO_CHANGES struct changes changes = {0};
    int woken = fetch(&changes, name, invocation->rest, err);
    json_auto_t *report =
        woken < 0 ? NULL
                  : apply_changes(&changes, json_get_flag(invocation->options, "force"), err);

    if (!report)
        return -1;
    if (json_get_flag(invocation->options, "json"))
        cli_print_json(json_incref(report));
    else
        print_report(report);

    size_t refused = json_array_size(json_object_get(report, "refused"));
    if (refused)
        return error_set(err, "%zu of the changes stay in the sandbox %s", refused, name);
    /* One that was running may have changed more by now. */
    if (!woken || *invocation->rest || !is_kept_for_review_alone(changes.record))
        return 0;

    json_auto_t *now = sandboxes_describe(name, err);
    return now && strcmp(json_get_text(now, "state"), "stopped") == 0 ? sandboxes_destroy(name, err)
                                                                      : 0;
}
