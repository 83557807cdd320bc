/* The commands that make a sandbox, or run a command in one. */
#include "base/clock.h"
#include "cli/commands.h"
#include "cli/session.h"
#include "cli/terminal.h"
#include "core/execution.h"
#include "core/lifecycle.h"
#include "core/review/review.h"
#include "core/sandboxes.h"

/* `run IMAGE` is Docker's form, in which the image's entrypoint and command apply. */
static int take_image(struct pool *pool, struct options *flags, const char *image,
                      struct error *err)
{
    if (flags->spec.image)
        return error_usage(err, "two images are named: %s and %s", image, flags->spec.image);
    if (flags->spec.entrypoint)
        return error_usage(err, "--entrypoint takes no program here: `--image IMAGE -- PROGRAM` "
                                "runs one in the place of the image's own");
    if (options_set(pool, flags, OPTION_ROW(spec.image), image, NULL, err) < 0)
        return error_wrap(err, "the image, which `run` takes before the command");
    if (!OPTION_GIVEN(flags, spec.entrypoint))
        OPTION_SET(flags, spec.entrypoint, true);
    return 0;
}

/* With --rm, a sandbox that has a name is made for this run alone. */
static int hold_for_removal(struct pool *pool, struct plan *plan, struct error *err)
{
    const char *name = plan->launch.name;

    if (plan->effective->spec.workspace_mode == WORKSPACE_REVIEW)
        return error_usage(err, "--rm would drop the changes that are to be reviewed");
    if (sandboxes_record(pool, name, err) || err->kind != ERROR_NOT_FOUND)
        return error_of(err, ERROR_EXISTS,
                        "there is already a sandbox named %s, which --rm would destroy", name);
    plan->launch.mode = LAUNCH_HELD;
    return 0;
}

static int plan_run(const struct invocation *invocation, struct plan *plan, struct error *err)
{
    struct options flags = invocation->options;
    const char *image = cli_operand(invocation, 0);
    bool is_shell =
        invocation->is_bare || (!image && !invocation->rest.count && terminal_is_used());

    if (flags.rm && flags.detach)
        return error_usage(err, "--detach needs a kept sandbox: drop --rm, and `rm` it later");
    if (flags.rm && !flags.persist)
        OPTION_SET(&flags, persist, false); /* whatever a config file says */
    if ((image && take_image(invocation->pool, &flags, image, err) < 0) ||
        plan_make(invocation->caller, plan, &flags, is_shell, err) < 0)
        return -1;
    /* As a container's, it is what each later start runs too. */
    if (image && flags.detach && !flags.tty && plan->launch.name &&
        !sandboxes_record(invocation->pool, plan->launch.name, &(struct error){0}))
        plan->launch.command = launch_command(invocation->pool, plan->effective, invocation->rest);
    return flags.rm && plan->launch.name ? hold_for_removal(invocation->pool, plan, err) : 0;
}

int cli_run_timed(const struct invocation *invocation, struct phases *phases, struct error *err)
{
    struct caller *caller = invocation->caller;
    uint64_t began = clock_wall_ns();
    struct lease lease;
    struct plan plan;

    if (plan_run(invocation, &plan, err) < 0)
        return -1;
    if (invocation->is_bare && plan.effective->agent)
        return cli_agent(invocation, err);

    const char *name = plan.launch.name, *kept = invocation->options.rm ? NULL : name;
    if (plan.effective->detach && !kept)
        return error_usage(err, "--detach needs a kept sandbox: add --persist or --name");
    if (plan.misses_repository && isatty(STDERR_FILENO))
        caller_notice(caller, "the guest has none of this repository: `--workspace .` shares it");
    if (plan_launch(caller, &plan, &lease, err) < 0)
        return -1;
    *phases = lease.phases;
    if (plan.launch.command) /* the start has run it */
        return 0;

    int status =
        session_run(caller, lease.name, kept, plan_command(caller->pool, &plan, invocation->rest),
                    plan.effective, err);
    plan_release(caller, &plan, &lease, &(struct error){0});
    if (name && !kept && lifecycle_erase(name, status < 0 ? &(struct error){0} : err) < 0)
        return -1;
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
    const char *name = cli_operand(invocation, 0);
    struct options flags = invocation->options;
    struct plan plan;

    if (cli_check_one_name(invocation, name, err) < 0 ||
        (name && options_set(invocation->pool, &flags, OPTION_ROW(name), name, NULL, err) < 0) ||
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
    int status = session_exec(invocation->caller, record->name, record->kept,
                              command_of(flags, invocation->rest), flags, err);
    cli_mention_changes(invocation->caller, NULL, record_spec(invocation->pool, record), began);
    return status;
}

int cli_attach(const struct invocation *invocation, struct error *err)
{
    const struct record *record = find_awake(invocation, err);

    return record ? session_attach(invocation->caller, record->name, record->kept, err) : -1;
}
