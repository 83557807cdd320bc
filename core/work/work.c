#include "core/work/work.h"

#include "core/lifecycle.h"
#include "core/trust.h"
#include "core/work/submodules.h"
#include "core/work/worktree.h"
#include "guard/guard.h"
#include "spec/hides.h"

#define NOTE                                                                                       \
    "- Each directory in /workspace is a git worktree on the branch %s. Commit there, and stay\n"  \
    "  on that branch. The user pushes and opens pull requests, with `agentvm-kvm pr`.\n"

/* The host's git looks after the repository, and can write to all of its worktrees. */
#define GIT_SETTINGS "[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n"

static int add_repositories(struct caller *caller, struct ticket *ticket, struct texts repositories,
                            const char *base, struct error *err)
{
    size_t earlier = ticket->repositories.count;

    FOR_EACH (given, repositories)
        if (worktree_add(ticket, given, base, err) < 0 || ticket_save(ticket, err) < 0)
            return -1;
    for (size_t i = earlier; i < ticket->repositories.count; i++)
        submodules_check_out(caller, ticket->repositories.items[i]);
    if (!ticket->repositories.count)
        return error_of(err, ERROR_NOT_FOUND,
                        "there is no ticket '%s' yet: name its repositories after it",
                        ticket->text);
    return 0;
}

static int plan(struct caller *caller, struct agent *agent, const struct ticket *ticket,
                struct options flags, struct error *err)
{
    OPTION_SET(&flags, name, ticket->name);
    OPTION_SET(&flags, spec.workspace, ticket->directory);
    if (agent_plan(caller, agent, &flags, flags.agent ?: ticket->agent, RUNNER_SHELL, false, err) <
        0)
        return -1;
    if (agent->plan.effective->spec.workspace_mode == WORKSPACE_REVIEW)
        return error_usage(err,
                           "a ticket is reviewed as a pull request: give --workspace-mode live");
    return 0;
}

/* A path with a slash is written from the top of its repository. */
static void add_patterns(struct pool *pool, struct texts *to, struct texts patterns,
                         const struct repository *repository)
{
    FOR_EACH (pattern, patterns) {
        const char *slash = strchr(pattern, '/');
        const char *inside = guard_below(pattern, repository->source) ?: guard_below(pattern, GUEST_WORKSPACE) ?: pattern + strspn(pattern, "/");

        APPEND(
            pool, to,
            slash && slash[1]
                ? pool_format(pool, "%s/%s", hides_escape(pool, repository->name, "*?[\\"), inside)
                : pattern);
    }
}

static void add_paths(struct pool *pool, struct spec *spec, const struct spec *said,
                      const struct repository *repository)
{
    add_patterns(pool, &spec->hides, said->hides, repository);
    add_patterns(pool, &spec->held_back, said->held_back, repository);
}

/* Of a repository's own config file, only what takes something away fits a sandbox of several. */
static int take_protections(struct caller *caller, struct agent *agent,
                            const struct repository *repository, struct error *err)
{
    struct options *options = &agent->options;
    const struct config *config =
        agent->plan.own ? config_read(caller->pool, repository->source, repository->source, err)
                        : NULL;

    add_paths(caller->pool, &options->spec, &agent->plan.flags->spec, repository);
    if (!agent->plan.own)
        return 0;
    if (!config || trust_require(caller, config, err) < 0)
        return -1;

    const struct spec *said = &config->options.spec;
    add_paths(caller->pool, &options->spec, said, repository);
    FOR_EACH (rule, said->rules)
        if (!rule->allow)
            APPEND(caller->pool, &options->spec.rules, rule);
    options->spec.dropped_presets =
        texts_concat(caller->pool, options->spec.dropped_presets, said->dropped_presets);
    if (OPTION_GIVEN(&config->options, spec.net) && said->net == NET_MODE_NONE)
        OPTION_SET(options, spec.net, NET_MODE_NONE);
    return 0;
}

static int start(struct caller *caller, struct agent *agent, struct ticket *ticket,
                 struct error *err)
{
    agent->note = pool_format(caller->pool, NOTE, ticket->branch);
    agent->git_settings = GIT_SETTINGS;
    FOR_EACH (repository, ticket->repositories) {
        worktree_add_shares(caller->pool, &agent->options.spec.mounts, repository);
        APPEND(caller->pool, &agent->projects, repository->name);
        if (take_protections(caller, agent, repository, err) < 0)
            return -1;
    }
    if (agent_start(caller, agent, err) < 0)
        return -1;
    ticket->agent = agent->runner.name;
    return ticket_save(ticket, err);
}

/* Takes back what this run has made. Nothing of the user's is in it yet. */
static void undo(struct ticket *ticket, size_t earlier)
{
    struct error ignored;

    if (!earlier)
        lifecycle_erase(ticket->name, &ignored);
    while (ticket->repositories.count > earlier)
        worktree_remove(ticket, ticket->repositories.items[--ticket->repositories.count], &ignored);
    if (earlier)
        ticket_save(ticket, &ignored);
    else
        ticket_remove(ticket, &ignored);
}

const char *work_start(struct caller *caller, struct agent *agent, const char *text,
                       struct texts repositories, const struct options *flags, struct error *err)
{
    AUTO_TICKET struct ticket ticket = TICKET_NONE;

    if (flags->spec.workspace)
        return AS_NULL(
            error_usage(err, "a ticket's workspace is its own directory: add others with --mount"));
    if (ticket_begin(caller->pool, &ticket, text, err) < 0)
        return NULL;

    size_t earlier = ticket.repositories.count;
    if (plan(caller, agent, &ticket, *flags, err) == 0 &&
        add_repositories(caller, &ticket, repositories, flags->base, err) == 0 &&
        start(caller, agent, &ticket, err) == 0)
        return ticket.directory;
    undo(&ticket, earlier);
    return NULL;
}
