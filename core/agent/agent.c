#include "core/agent/agent.h"

#include <sys/stat.h>

#include "core/agent/credentials.h"
#include "core/agent/home.h"
#include "core/agent/install.h"
#include "core/sandboxes.h"

/* What is installed there is built for one system, and the host would run it. */
static const char *const shadowed[] = {"node_modules", ".venv"};

static const char *label_of(struct pool *pool, const struct runner *runner)
{
    return pool_format(pool, "runner=%s", runner->name);
}

static int check_flags(const struct runner *runner, const struct options *flags, struct error *err)
{
    if (flags->resume && !runner->resume)
        return error_usage(err, "the runner %s has nothing to resume", runner->name);
    if (flags->update && !runner_needs_installing(runner))
        return error_usage(err, "the runner %s has nothing to update", runner->name);
    return 0;
}

static int choose_keys(struct pool *pool, struct agent *agent, const struct spec *had,
                       struct error *err)
{
    const struct options *of_this_run =
        options_layer(pool, &agent->runner.options, agent->plan.effective);
    const struct options *users = plan_users_options(pool, &agent->plan);
    const char *directory =
        pool_format(pool, "%s/%s", users->spec.workspace ?: "", agent->plan.subdirectory ?: ".");

    agent->keys = (struct keys){pool,
                                &agent->runner,
                                agent->plan.launch.name,
                                &users->spec,
                                credentials_trusted_variables(pool, of_this_run, had),
                                .has_no_network = OPTION_GIVEN(users, spec.net) &&
                                                  users->spec.net == NET_MODE_NONE};
    copies_collect(&agent->copies, &agent->keys, directory, !agent->was_running);
    return credentials_choose(&agent->keys, &agent->login, err);
}

/* A sandbox that runs has its credentials, whatever this terminal's environment holds. */
static int choose_credentials(struct pool *pool, struct agent *agent, struct error *err)
{
    static const struct options nothing;
    const char *name = agent->plan.launch.name;
    const struct record *record = agent->plan.record;
    const struct options *had = (record ? record->layers.of[LAYER_RUNNER] : NULL) ?: &nothing;
    struct runner *runner = &agent->runner;

    agent->is_new = !record;
    agent->was_running = record && sandboxes_is_running(name);
    if (!agent->was_running) {
        if (choose_keys(pool, agent, &had->spec, err) < 0)
            return -1;
        runner->options = *options_layer(pool, &runner->options, &agent->keys.options);
        return 0;
    }
    if (!texts_have(had->spec.labels, label_of(pool, runner)))
        return error_of(err, ERROR_WRONG_STATE,
                        "the sandbox %s is running, but not for %s: `agentvm-kvm stop %s` "
                        "first, or use exec",
                        name, runner->name, name);
    choose_keys(pool, agent, &had->spec, &(struct error){0});
    agent->has_other_keys = credentials_differ(&agent->keys, &had->spec);
    credentials_carry_over(pool, runner, &had->spec);
    return 0;
}

int agent_plan(struct caller *caller, struct agent *agent, const struct options *given,
               const char *name, const char *fallback, bool is_interactive, struct error *err)
{
    struct options flags = *given;
    struct plan *plan = &agent->plan;

    OPTION_SET(&flags, persist, true);
    if (plan_make(caller, plan, &flags, is_interactive, err) < 0)
        return -1;
    name = name ?: plan->effective->agent ?: fallback;
    if (!name)
        return error_usage(err, "agent needs a runner, such as claude, codex or shell");
    if (runner_load(caller->pool, &agent->runner, name, err) < 0 ||
        check_flags(&agent->runner, given, err) < 0)
        return -1;
    if (!plan->effective->name &&
        plan_name(caller, plan, pool_format(caller->pool, "%s-%s", plan->launch.name, name), err) <
            0)
        return -1;
    return choose_credentials(caller->pool, agent, err);
}

static const char *workspace_of(struct pool *pool, const struct agent *agent)
{
    return plan_users_options(pool, &agent->plan)->spec.workspace;
}

/* A link to the host's packages is shadowed too, but only its path can say so. */
static void add_shadows(struct pool *pool, struct spec *spec, const char *workspace)
{
    for (size_t i = 0; i < ARRAY_SIZE(shadowed); i++) {
        const char *path = pool_format(pool, "%s/%s", workspace, shadowed[i]);
        struct stat link, target;

        APPEND(pool, &spec->shadows, pool_format(pool, "**/%s", shadowed[i]));
        if (lstat(path, &link) == 0 && S_ISLNK(link.st_mode) && stat(path, &target) == 0 &&
            S_ISDIR(target.st_mode))
            APPEND(pool, &spec->shadows, shadowed[i]);
    }
}

static const struct options *runner_layer(struct pool *pool, const struct agent *agent,
                                          const char *home, const char *registry, struct error *err)
{
    const char *workspace = workspace_of(pool, agent);
    struct options *own = options_layer(pool, &agent->runner.options, &agent->options);

    if (options_set(pool, own, OPTION_ROW(spec.mounts),
                    pool_format(pool, "%s:" HOME_IN_GUEST, home), NULL, err) < 0)
        return NULL;
    APPEND(pool, &own->spec.labels, label_of(pool, &agent->runner));
    APPEND(pool, &own->spec.env, "GIT_CONFIG_SYSTEM=" HOME_IN_GUEST "/" HOME_GIT_SETTINGS);
    install_allow_sources(pool, own, &agent->runner, registry);
    add_shadows(pool, &own->spec, workspace);
    return own;
}

static int furnish_home(struct caller *caller, const struct agent *agent, struct error *err)
{
    struct home_contents contents = {
        .sandbox = agent->plan.launch.name,
        .runner = &agent->runner,
        .copies = agent->copies,
        .login = agent->login,
        .project = pool_format(caller->pool, "%s/%s", workspace_of(caller->pool, agent),
                               agent->projects.count ? agent->projects.items[0] : ""),
        .git_settings = agent->git_settings,
        .note = agent->note,
        .is_new = agent->is_new};

    if (plan_users_options(caller->pool, &agent->plan)->spec.no_git_identity)
        contents.project = NULL;
    FOR_EACH (notice, agent->keys.notices)
        caller_warn(caller, "%s", notice);
    return keys_store(&agent->keys, err) < 0 ? -1 : home_furnish(caller, &contents, err);
}

/* Only a new sandbox asks. It stores the answer with its flags. */
static void offer_ssh_agent(struct caller *caller, struct plan *plan)
{
    const char *socket = getenv("SSH_AUTH_SOCK");
    struct options flags = *plan->launch.change.flags;

    if (!socket || access(socket, F_OK) < 0 || OPTION_GIVEN(plan->effective, spec.ssh_agent) ||
        caller->quiet || !caller->confirm ||
        !caller->confirm("Let this sandbox sign with your ssh-agent, so that it can push?"))
        return;
    OPTION_SET(&flags, spec.ssh_agent, true);
    plan->launch.change.flags = POOL_COPY(caller->pool, flags);
}

static int launch(struct caller *caller, struct agent *agent, const char *registry,
                  struct error *err)
{
    struct launch *launch = &agent->plan.launch;
    const char *home = home_path(caller->pool, launch->name, err);

    if (!home)
        return -1;

    bool had_home = access(home, F_OK) == 0;
    if ((agent->was_running || furnish_home(caller, agent, err) == 0) &&
        (launch->change.runner = runner_layer(caller->pool, agent, home, registry, err)) &&
        launch_kept(caller, launch, err) == 0) {
        if (!agent->was_running)
            credentials_remember(&agent->keys);
        return 0;
    }
    if (!had_home)
        home_remove(home);
    return -1;
}

static int install_and_launch(struct caller *caller, struct agent *agent, struct error *err)
{
    AUTO_INSTALLATION struct installation installation = INSTALLATION_NONE;
    const struct runner *runner = &agent->runner;
    struct plan *plan = &agent->plan;
    const char *name = plan->launch.name;
    const struct options *options = plan_users_options(caller->pool, plan);
    bool renews = plan->flags->update;

    if (install_image(caller, &installation, runner, options, renews, err) < 0)
        return -1;

    /* Looked at under the lock: a first use in another terminal may just have made it. */
    bool exists = sandboxes_record(caller->pool, name, err);
    const char *had = install_recorded_registry(caller->pool, name, runner);
    const char *registry = had && !renews ? had : installation.registry;

    plan->launch.root = installation.image;
    if (launch(caller, agent, registry, err) < 0 ||
        (exists && (renews || !had) &&
         install_in_place(caller, name, runner, options, installation.image, err) < 0))
        return -1;
    return install_record(caller->pool, name, runner, registry, err);
}

int agent_start(struct caller *caller, struct agent *agent, struct error *err)
{
    if (agent->has_other_keys)
        caller_warn(caller,
                    "this sandbox keeps the keys and base URLs that it was started with, and your "
                    "environment or settings now have others. To take those, run `agentvm-kvm stop "
                    "%s`, and then this command again",
                    agent->plan.launch.name);
    if (agent->is_new)
        offer_ssh_agent(caller, &agent->plan);
    if (!runner_needs_installing(&agent->runner))
        return launch(caller, agent, "", err);

    const char *registry =
        install_recorded_registry(caller->pool, agent->plan.launch.name, &agent->runner);
    if (registry && !agent->plan.flags->update)
        return launch(caller, agent, registry, err);
    return install_and_launch(caller, agent, err);
}

struct command agent_command(struct pool *pool, const struct agent *agent, struct texts arguments)
{
    const struct options *flags = agent->plan.flags;
    struct command command = plan_command(
        pool, &agent->plan, runner_argv(pool, &agent->runner, flags->resume, arguments));

    command.role = agent->runner.name;
    command.rejoin = !arguments.count && !command.detach && !flags->update;
    return command;
}
