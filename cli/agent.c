/* `agent`, `work` and `pr`. */
#include "base/clock.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/print.h"
#include "cli/session.h"
#include "cli/terminal.h"
#include "core/agent/login.h"
#include "core/work/pr.h"
#include "core/work/work.h"

static int join(const struct invocation *invocation, const struct agent *agent, struct error *err)
{
    const struct plan *plan = &agent->plan;
    uint64_t began = clock_wall_ns();
    int status =
        session_run(invocation->caller, plan->launch.name, true,
                    agent_command(invocation->pool, agent, invocation->rest), plan->effective, err);

    cli_mention_changes(invocation->caller, plan->launch.name,
                        &plan_users_options(invocation->pool, plan)->spec, began);
    return status;
}

int cli_agent(const struct invocation *invocation, struct error *err)
{
    struct agent agent = {0};

    if (agent_plan(invocation->caller, &agent, &invocation->options, cli_operand(invocation, 0),
                   NULL, invocation->is_bare || terminal_is_used(), err) < 0 ||
        agent_start(invocation->caller, &agent, err) < 0)
        return -1;
    return join(invocation, &agent, err);
}

int cli_agent_login(const struct invocation *invocation, struct error *err)
{
    struct caller *caller = invocation->caller;
    struct login login;

    if (login_begin(caller, &login, cli_operand(invocation, 0), &invocation->options,
                    invocation->rest, err) < 0)
        return -1;

    int status =
        session_run(caller, login.lease.name, false, login.command, &invocation->options, err);
    if (status > 0)
        log_line("the login of %s did not succeed, so nothing is kept", login.runner.name);
    status = status ?: login_finish(caller, &login, err);
    launch_release(&login.lease, &(struct error){0});
    return status;
}

int cli_work(const struct invocation *invocation, struct error *err)
{
    const struct options *flags = &invocation->options;
    struct texts repositories = {invocation->operands.items + 1,
                                 .count = invocation->operands.count - 1};
    bool joins =
        invocation->rest.count || flags->agent || flags->tty || flags->resume || terminal_is_used();
    struct agent agent = {0};
    const char *directory = work_start(invocation->caller, &agent, cli_operand(invocation, 0),
                                       repositories, flags, err);

    if (!directory)
        return -1;
    if (!joins) {
        puts(directory);
        return 0;
    }
    caller_notice(invocation->caller, "%s is in %s", agent.plan.launch.name, directory);
    return join(invocation, &agent, err);
}

int cli_pr(const struct invocation *invocation, struct error *err)
{
    const char *name = cli_sandbox(invocation, err);
    struct table table = {.pool = invocation->pool};
    struct pulls pulls = {0};

    if (!name || pulls_publish(invocation->caller, name, &invocation->options, &pulls, err) < 0)
        return -1;
    if (invocation->options.json)
        return print_json_list(&pull_shape, &pulls);
    FOR_EACH (pull, pulls)
        TABLE_ADD(&table, pull->name, pull->outcome, pull->url);
    return table_print(&table);
}
