/* The commands that start and halt sandboxes, and `trust`. */
#include "core/lifecycle.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/print.h"
#include "core/launch.h"
#include "core/sandboxes.h"
#include "core/trust.h"
#include "proto/status.h"
#include "wire/requests.h"

struct operation {
    int (*act)(struct caller *caller, const char *name, struct error *err);
    bool may_be_absent; /* it is no error that there is nothing to end */
    bool destroys;
};

/* A disk is never removed on a guess. */
static int confirm_name(struct caller *caller, const char *typed, const char *name,
                        struct error *err)
{
    if (caller->confirm && caller->confirm(pool_format(caller->pool, "Destroy %s?", name)))
        return 0;
    return error_of(err, ERROR_NOT_FOUND,
                    "there is no sandbox named %s: to destroy %s, give its whole name", typed,
                    name);
}

/* Sets `name`, which stays NULL if no sandbox is meant. */
static int perform_on(const struct invocation *invocation, struct operation operation,
                      const char *operand, const char **name, struct error *err)
{
    struct caller *caller = invocation->caller;
    const char *typed = operand ?: invocation->options.name;
    const char *meant = cli_sandbox_named(invocation, operand, err);
    bool is_abbreviated = meant && typed && strcmp(meant, typed) != 0;

    if (!meant ||
        (is_abbreviated && operation.destroys && confirm_name(caller, typed, meant, err) < 0)) {
        if (!operation.may_be_absent || err->kind != ERROR_NOT_FOUND)
            return -1;
        if (!invocation->options.json)
            caller_notice(caller, "%s", err->text);
        return 0;
    }
    if (operation.may_be_absent && !invocation->options.json && !cli_sandbox_exists(meant))
        caller_notice(caller, "there is no sandbox named %s", meant);
    if (is_abbreviated && !operation.destroys)
        caller_notice(caller, "%s is %s", typed, meant);
    *name = meant;
    return operation.act(caller, meant, err);
}

/* A failure does not hold up the other names. With --json, each has its item in an array. */
static int perform_on_several(const struct invocation *invocation, struct operation operation)
{
    json_auto_t *reports = json_array();
    int status = 0;

    FOR_EACH (operand, invocation->operands) {
        const struct description *after = NULL;
        const char *name = NULL;
        struct error err;

        if (perform_on(invocation, operation, operand, &name, &err) < 0 ||
            (invocation->options.json && !(after = cli_describe(invocation, name, &err)))) {
            struct reply failure = reply_of_error(invocation->pool, &err);

            log_line("%s", err.text);
            json_array_append_new(reports, reply_write(REQUEST_STATUS, &failure));
            status = STATUS_OUR_FAILURE;
        } else if (after) {
            json_array_append_new(reports, shape_write(&description_shape, after));
        }
    }
    if (invocation->options.json)
        print_value(json_incref(reports));
    return status;
}

static int perform(const struct invocation *invocation, struct operation operation,
                   struct error *err)
{
    const char *name = NULL;

    if (invocation->operands.count > 1)
        return perform_on_several(invocation, operation);
    if (perform_on(invocation, operation, cli_operand(invocation, 0), &name, err) < 0)
        return -1;
    return cli_report(invocation, name, err);
}

int cli_start(const struct invocation *invocation, struct error *err)
{
    return perform(invocation, (struct operation){.act = launch_start}, err);
}

int cli_restart(const struct invocation *invocation, struct error *err)
{
    return perform(invocation, (struct operation){.act = lifecycle_restart}, err);
}

int cli_pause(const struct invocation *invocation, struct error *err)
{
    return perform(invocation, (struct operation){.act = lifecycle_pause}, err);
}

int cli_suspend(const struct invocation *invocation, struct error *err)
{
    return perform(invocation, (struct operation){.act = lifecycle_suspend}, err);
}

int cli_resume(const struct invocation *invocation, struct error *err)
{
    return perform(invocation, (struct operation){.act = lifecycle_resume}, err);
}

int cli_stop(const struct invocation *invocation, struct error *err)
{
    return perform(invocation, (struct operation){lifecycle_stop, .may_be_absent = true}, err);
}

int cli_kill(const struct invocation *invocation, struct error *err)
{
    return perform(invocation, (struct operation){.act = lifecycle_sync_and_kill}, err);
}

static int destroy(struct caller *caller, const char *name, struct error *err)
{
    return lifecycle_destroy(caller, name, false, err);
}

static int destroy_by_force(struct caller *caller, const char *name, struct error *err)
{
    return lifecycle_destroy(caller, name, true, err);
}

int cli_destroy(const struct invocation *invocation, struct error *err)
{
    struct operation operation = {invocation->options.force ? destroy_by_force : destroy,
                                  .may_be_absent = true, .destroys = true};

    return perform(invocation, operation, err);
}

/* A container stops with its command, and a kept sandbox does not: so it is commands that count. */
static int destroy_unless_busy(struct caller *caller, const char *name, struct error *err)
{
    const struct description *sandbox = sandboxes_describe(caller->pool, name, false, err);

    if (!sandbox)
        return -1;

    bool is_busy = sandbox->status->vitals && sandbox->status->vitals->commands;
    FOR_EACH (job, sandbox->status->jobs)
        is_busy |= job->state == JOB_RUNNING;
    if (is_busy)
        return error_of(err, ERROR_WRONG_STATE,
                        "a command is running in %s: stop the sandbox first, or add --force", name);
    return destroy(caller, name, err);
}

int cli_rm(const struct invocation *invocation, struct error *err)
{
    if (invocation->options.force)
        return cli_destroy(invocation, err);
    return perform(invocation, (struct operation){destroy_unless_busy, .destroys = true}, err);
}

int cli_prune(const struct invocation *invocation, struct error *err)
{
    struct table table = {.pool = invocation->pool};
    struct texts removed = {0};

    if (lifecycle_prune(invocation->caller, &invocation->options, &removed, err) < 0)
        return -1;
    if (invocation->options.json)
        return print_value(json_pack("{so}", "removed", shape_write_list(&shape_text, &removed)));
    FOR_EACH (name, removed)
        TABLE_ADD(&table, "removed", name);
    return table_print(&table);
}

int cli_trust(const struct invocation *invocation, struct error *err)
{
    return trust_approve(invocation->caller, cli_operand(invocation, 0) ?: ".", err);
}
