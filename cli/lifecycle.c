/* The commands that halt a sandbox, for a while or for good. */
#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/report.h"
#include "cli/review/review.h"
#include "cli/wake.h"
#include "cli/work/work.h"
#include "proto/record.h"
#include "sdk/sandboxes.h"

/* It is no error that there is nothing to end. */
int cli_stop(const struct invocation *invocation, struct error *err)
{
    AUTO_FREE char *name = cli_sandbox_name(invocation, *invocation->operands, err);

    if (name ? agentvm_stop(name, cli_error(err)) < 0 : err->code != ENOENT)
        return -1;
    return report_if_json(invocation, name, err);
}

int cli_destroy(const struct invocation *invocation, struct error *err)
{
    AUTO_FREE char *name = cli_sandbox_name(invocation, *invocation->operands, err);
    bool forced = json_get_flag(invocation->options, "force");

    if (!name && err->code != ENOENT)
        return -1;
    if (name &&
        ((!forced && review_check_applied(name, err) < 0) || work_destroy(name, forced, err) < 0))
        return -1;
    return report_if_json(invocation, name, err);
}

static int apply(const struct invocation *invocation,
                 int (*call)(const char *, struct agentvm_error *), struct error *err)
{
    AUTO_FREE char *name = cli_sandbox_name(invocation, *invocation->operands, err);

    return name && call(name, cli_error(err)) == 0 ? report_if_json(invocation, name, err) : -1;
}

int cli_pause(const struct invocation *invocation, struct error *err)
{
    return apply(invocation, agentvm_pause, err);
}

int cli_suspend(const struct invocation *invocation, struct error *err)
{
    return apply(invocation, agentvm_suspend, err);
}

int cli_resume(const struct invocation *invocation, struct error *err)
{
    AUTO_FREE char *name = cli_sandbox_name(invocation, *invocation->operands, err);

    if (name && sandboxes_is_suspended(name) && wake_aloud(invocation, name, err) < 0)
        return -1;
    return apply(invocation, agentvm_resume, err);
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
