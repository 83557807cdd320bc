/* `work`: one sandbox for a ticket, with a worktree of each of its repositories. */
#include <stdio.h>
#include <unistd.h>

#include "base/log.h"
#include "cli/agent/agent.h"
#include "cli/commands.h"
#include "cli/work/worktree.h"
#include "sdk/sandboxes.h"

#define NOTE                                                                                       \
    "- Each directory in /workspace is a git worktree on the branch %s. Commit there, and stay\n"  \
    "  on that branch. The user pushes and opens pull requests, with `agentvm-kvm pr`.\n"

/* The host's git looks after the repository, and can write to all of its worktrees. */
#define GIT_SETTINGS "[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n"

static int add_repositories(struct ticket *ticket, const struct invocation *invocation,
                            struct error *err)
{
    for (char **given = invocation->operands + 1; *given; given++)
        if (worktree_add(ticket, *given, json_get_text(invocation->options, "base"), err) < 0 ||
            ticket_save(ticket, err) < 0)
            return -1;
    if (!json_array_size(ticket->repositories))
        return error_set(err, "there is no ticket '%s' yet: name its repositories after it",
                         *invocation->operands);
    return 0;
}

static int plan(struct agent *agent, const struct ticket *ticket,
                const struct invocation *invocation, struct error *err)
{
    json_t *flags = invocation->options;

    json_object_set_new(flags, "name", json_string(ticket->name));
    json_object_set(flags, "workspace", json_object_get(ticket->record, "directory"));
    if (!json_get_text(flags, "agent"))
        json_object_set(flags, "agent", json_object_get(ticket->record, "agent"));
    if (agent_plan(agent, invocation, NULL, RUNNER_SHELL, err) < 0)
        return -1;
    if (json_text_is(agent->plan.effective, "workspace-mode", "review"))
        return error_set(err, "a ticket is reviewed as a pull request: give --workspace-mode live");
    return 0;
}

static int start(struct agent *agent, const struct ticket *ticket, struct error *err)
{
    json_t *repository;
    size_t i;

    agent->options = json_object();
    agent->projects = json_array();
    agent->note = must_format(NOTE, ticket_branch(ticket));
    agent->git_settings = GIT_SETTINGS;
    json_array_foreach (ticket->repositories, i, repository) {
        worktree_add_shares(agent->options, repository);
        json_array_append(agent->projects, json_object_get(repository, "name"));
    }
    if (agent_start(agent, err) < 0)
        return -1;
    json_object_set_new(ticket->record, "agent", json_string(agent->runner.name));
    return ticket_save(ticket, err);
}

/* Takes back what this run has made. Nothing of the user's is in it yet. */
static void undo(struct ticket *ticket, size_t earlier)
{
    struct error ignored;

    if (!earlier)
        sandboxes_destroy(ticket->name, &ignored);
    for (size_t count; (count = json_array_size(ticket->repositories)) > earlier;) {
        worktree_remove(ticket, json_array_get(ticket->repositories, count - 1), &ignored);
        json_array_remove(ticket->repositories, count - 1);
    }
    if (earlier)
        ticket_save(ticket, &ignored);
    else
        ticket_remove(ticket, &ignored);
}

int cli_work(const struct invocation *invocation, struct error *err)
{
    AUTO_TICKET struct ticket ticket = TICKET_NONE;
    AUTO_AGENT struct agent agent = {0};
    const json_t *flags = invocation->options;
    bool joins = *invocation->rest || json_get_text(flags, "agent") ||
                 json_get_flag(flags, "tty") || json_get_flag(flags, "resume") ||
                 (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO));

    if (json_get_text(flags, "workspace"))
        return error_set(err, "a ticket's workspace is its own directory: add others with --mount");
    if (ticket_begin(&ticket, *invocation->operands, err) < 0)
        return -1;

    size_t earlier = json_array_size(ticket.repositories);
    if (plan(&agent, &ticket, invocation, err) < 0 ||
        add_repositories(&ticket, invocation, err) < 0 || start(&agent, &ticket, err) < 0) {
        undo(&ticket, earlier);
        return -1;
    }
    if (!joins)
        return puts(ticket_directory(&ticket)) < 0;
    if (!agent.plan.launch.quiet)
        log_line("%s is in %s", ticket.name, ticket_directory(&ticket));
    ticket_close(&ticket);
    return agent_join(&agent, invocation->rest, err);
}
