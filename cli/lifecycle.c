/* The commands that halt a sandbox, for a while or for good. */
#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/report.h"
#include "cli/review/review.h"
#include "cli/work/work.h"
#include "proto/record.h"
#include "sdk/connection.h"
#include "sdk/sandboxes.h"

/* It is no error that there is nothing to end. */
static int end(const struct invocation *invocation, int (*how)(const char *, struct error *),
               struct error *err)
{
    AUTO_FREE char *name = cli_sandbox_name(invocation, *invocation->operands, err);

    if (name ? how(name, err) < 0 : err->code != ENOENT)
        return -1;
    return report_if_json(invocation, name, err);
}

int cli_stop(const struct invocation *invocation, struct error *err)
{
    return end(invocation, sandboxes_stop, err);
}

static int destroy_unless_work_is_lost(const char *name, struct error *err)
{
    return review_check_applied(name, err) < 0 ? -1 : work_destroy(name, false, err);
}

static int destroy_in_any_case(const char *name, struct error *err)
{
    return work_destroy(name, true, err);
}

int cli_destroy(const struct invocation *invocation, struct error *err)
{
    bool forced = json_get_flag(invocation->options, "force");

    return end(invocation, forced ? destroy_in_any_case : destroy_unless_work_is_lost, err);
}

static int ask(const struct invocation *invocation, const char *request, struct error *err)
{
    AUTO_FREE char *name = cli_sandbox_name(invocation, *invocation->operands, err);
    json_auto_t *answer =
        name ? connection_call(name, json_pack("{ss}", "request", request), err) : NULL;

    return answer ? report_if_json(invocation, name, err) : -1;
}

int cli_pause(const struct invocation *invocation, struct error *err)
{
    return ask(invocation, "pause", err);
}

int cli_resume(const struct invocation *invocation, struct error *err)
{
    return ask(invocation, "resume", err);
}

int cli_prune(const struct invocation *invocation, struct error *err)
{
    json_auto_t *removed = sandboxes_sweep(err);
    json_auto_t *chosen = removed ? report_chosen(invocation, err) : NULL;
    bool destroys = json_get_flag(invocation->options, "stopped");
    json_t *item;
    size_t i;

    if (!chosen)
        return -1;
    if (!destroys && json_object_get(invocation->options, "label"))
        return error_set(err, "--label chooses among stopped sandboxes: add --stopped");
    json_array_foreach (chosen, i, item) {
        if (!destroys || !json_text_is(item, "state", "stopped") || record_is_review(item))
            continue;
        if (sandboxes_destroy(json_get_text(item, "name"), err) < 0)
            return -1;
        json_array_append(removed, json_object_get(item, "name"));
    }
    if (json_get_flag(invocation->options, "json"))
        return cli_print_json(json_pack("{sO}", "removed", removed));

    json_t *rows = json_array();
    json_array_foreach (removed, i, item)
        json_array_append_new(rows, json_pack("[sO]", "removed", item));
    return cli_print_table(rows);
}
