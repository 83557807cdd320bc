/* The commands that make a sandbox, or run a command in one. */
#include "base/clock.h"
#include "cli/commands.h"
#include "cli/session.h"
#include "cli/terminal.h"
#include "core/execution.h"
#include "core/review/review.h"
#include "core/sandboxes.h"
#include "core/spares.h"

int cli_run_timed(const struct invocation *invocation, struct phases *phases, struct error *err)
{
    struct caller *caller = invocation->caller;
    bool is_shell = invocation->is_bare || (!invocation->rest.count && terminal_is_used());
    uint64_t began = clock_wall_ns();
    struct lease lease;
    struct plan plan;

    if (plan_make(caller, &plan, &invocation->options, is_shell, err) < 0)
        return -1;
    if (invocation->is_bare && plan.effective->agent)
        return cli_agent(invocation, err);

    const char *kept = plan.launch.name;
    uint64_t spare = kept ? 0 : plan.effective->spare;
    if (kept && invocation->options.spare)
        return error_usage(err, "--spare is for throwaways, and the sandbox %s is kept", kept);
    if (plan.effective->detach && !kept)
        return error_usage(err, "--detach needs a kept sandbox: add --persist or --name");
    if (plan.misses_repository && isatty(STDERR_FILENO))
        caller_notice(caller, "the guest has none of this repository: `--workspace .` shares it");
    if ((spare ? spares_launch : launch_sandbox)(caller, &plan.launch, &lease, err) < 0)
        return -1;
    *phases = lease.phases;

    int status =
        session_run(caller, lease.name, kept, plan_command(caller->pool, &plan, invocation->rest),
                    plan.effective, err);
    launch_release(&lease, &(struct error){0});
    if (spare)
        spares_leave(caller, &plan.launch, spare);
    cli_mention_changes(caller, lease.name, &plan_users_options(caller->pool, &plan)->spec, began);
    if (status >= 0 && kept && !session_was_detached() && review_finish_run(caller, kept, err) < 0)
        return -1;
    return status;
}

int cli_run(const struct invocation *invocation, struct error *err)
{
    return cli_run_timed(invocation, &(struct phases){0}, err);
}

static int store(const struct invocation *invocation, struct launch launch,
                 const struct options *options, struct error *err)
{
    launch.command = launch_command(invocation->pool, options, invocation->rest);
    if (!launch.command && OPTION_GIVEN(&invocation->options, timeout))
        return error_usage(err, "--timeout needs a command to apply to");
    return launch_kept(invocation->caller, &launch, err) < 0
               ? -1
               : cli_report(invocation, launch.name, err);
}

int cli_create(const struct invocation *invocation, struct error *err)
{
    struct options flags = invocation->options;
    struct plan plan;

    if (invocation->operands.count)
        OPTION_SET(&flags, name, cli_sandbox(invocation, err));
    if ((invocation->operands.count && !flags.name) ||
        plan_make(invocation->caller, &plan, &flags, false, err) < 0)
        return -1;
    if (!plan.launch.name)
        return error_usage(err, "create needs a name, or --persist for the workspace's own");
    plan.launch.mode = LAUNCH_CREATE;
    return store(invocation, plan.launch, plan.effective, err);
}

/* It reads no config file: one that is broken, or not approved, must not stand in its way. */
int cli_update(const struct invocation *invocation, struct error *err)
{
    static const struct options nothing;
    const struct options *flags = &invocation->options;
    struct launch launch = {
        LAUNCH_UPDATE, cli_sandbox(invocation, err),
        .change = {.flags = flags, .config = flags->no_config ? &nothing : NULL}};

    return launch.name ? store(invocation, launch, flags, err) : -1;
}

/* It is woken here, while a signal can still end the wait. */
static const struct record *find_awake(const struct invocation *invocation, struct error *err)
{
    const char *name = cli_sandbox(invocation, err);
    const struct record *record = name ? sandboxes_record(invocation->pool, name, err) : NULL;

    return record && launch_if_suspended(invocation->caller, name, err) == 0 ? record : NULL;
}

int cli_exec(const struct invocation *invocation, struct error *err)
{
    const struct record *record = find_awake(invocation, err);
    const struct options *flags = &invocation->options;

    if (!record)
        return -1;

    uint64_t began = clock_wall_ns();
    int status = session_run(invocation->caller, record->name, record->kept,
                             command_of(flags, invocation->rest), flags, err);
    cli_mention_changes(invocation->caller, NULL, record_spec(invocation->pool, record), began);
    return status;
}

int cli_attach(const struct invocation *invocation, struct error *err)
{
    const struct record *record = find_awake(invocation, err);

    return record ? session_attach(invocation->caller, record->name, record->kept, err) : -1;
}
