/* The commands that start a sandbox, or a command in one. */
#include "cli/commands.h"
#include "cli/plan.h"
#include "cli/report.h"
#include "cli/review/review.h"
#include "cli/session.h"
#include "cli/wake.h"
#include "sdk/sandboxes.h"

int cli_run_timed(const struct invocation *invocation, json_t **phases, struct error *err)
{
    AUTO_PLAN struct plan plan = {0};
    struct sandbox_handle handle;

    if (plan_make(&plan, invocation, err) < 0)
        return -1;
    if (invocation->is_bare && json_get_text(plan.effective, "agent"))
        return cli_agent(invocation, err);
    if (json_get_flag(plan.effective, "detach") && !plan.name)
        return error_set(err, "--detach needs a kept sandbox: add --persist or --name");
    if (launch_sandbox(&plan.launch, &handle, err) < 0)
        return -1;
    *phases = json_incref(handle.phases);

    int status = session_run(handle.name, plan.name, plan_request(&plan, invocation->rest), err);
    launch_release(&handle);
    if (status >= 0 && plan.name && !session_was_detached() &&
        review_finish_run(plan.name, err) < 0)
        return -1;
    return status;
}

int cli_run(const struct invocation *invocation, struct error *err)
{
    json_auto_t *phases = NULL;

    return cli_run_timed(invocation, &phases, err);
}

static int launch_and_report(const struct invocation *invocation, const struct launch *launch,
                             struct error *err)
{
    struct sandbox_handle handle;

    if (launch_sandbox(launch, &handle, err) < 0)
        return -1;
    launch_release(&handle);
    return report_if_json(invocation, launch->name, err);
}

int cli_create(const struct invocation *invocation, struct error *err)
{
    AUTO_PLAN struct plan plan = {0};

    if (plan_make(&plan, invocation, err) < 0)
        return -1;
    if (!plan.name)
        return error_set(err, "create needs a name, or --persist for the workspace's own");
    plan.launch.mode = LAUNCH_CREATE;
    plan.launch.command = launch_command(plan.effective, (const char *const *)invocation->rest);
    if (!plan.launch.command && json_object_get(invocation->options, "timeout"))
        return error_set(err, "--timeout needs a command to apply to");
    return launch_and_report(invocation, &plan.launch, err);
}

int cli_start(const struct invocation *invocation, struct error *err)
{
    AUTO_FREE char *name = cli_sandbox_name(invocation, *invocation->operands, err);

    return name && wake_aloud(invocation, name, err) == 0 ? report_if_json(invocation, name, err)
                                                          : -1;
}

static int join(const struct invocation *invocation, json_t *request, struct error *err)
{
    json_auto_t *held = request;
    AUTO_FREE char *name = cli_sandbox_name(invocation, *invocation->operands, err);
    json_auto_t *record = name ? sandboxes_record(name, err) : NULL;

    if (!record || (sandboxes_is_suspended(name) && wake_aloud(invocation, name, err) < 0))
        return -1;
    return session_run(name, json_get_flag(record, "kept"), json_incref(held), err);
}

int cli_exec(const struct invocation *invocation, struct error *err)
{
    return join(invocation, session_request(invocation->options, invocation->rest), err);
}

int cli_attach(const struct invocation *invocation, struct error *err)
{
    return join(invocation, session_attach_request(), err);
}
