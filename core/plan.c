#include "core/plan.h"

#include <libgen.h>

#include "base/paths.h"
#include "base/text.h"
#include "core/execution.h"
#include "core/project.h"
#include "core/review/review.h"
#include "core/sandboxes.h"
#include "core/spares.h"
#include "core/trust.h"
#include "proto/image_path.h"
#include "spec/hides.h"

/*
 * Every file from the outermost in, and not the nearest alone: a guest could put one with harmless
 * keys into a subdirectory, which would then stand in for the one that hides its keys.
 */
static int read_project_files(struct caller *caller, struct texts places, struct configs *configs,
                              struct error *err)
{
    for (size_t i = places.count; i--;) {
        const struct config *config =
            config_read(caller->pool, places.items[i], places.items[i], err);

        if (!config || trust_require(caller, config, err) < 0)
            return -1;
        if (config->text)
            APPEND(caller->pool, configs, config);
    }
    return 0;
}

/* A pattern with a slash is from the workspace, but was written in `directory`: so both count. */
static struct texts anchor(struct pool *pool, struct texts patterns, const char *directory,
                           const char *workspace)
{
    struct texts anchored = {0};

    FOR_EACH (pattern, patterns) {
        const char *slash = strchr(pattern, '/');
        bool may_be_inside =
            strpbrk(pattern, "*?[") || strstr(pattern, "./") ||
            paths_is_within(pool_format(pool, "%s/%s", directory, pattern + strspn(pattern, "/")),
                            workspace);

        if (slash && slash[1] && may_be_inside && !paths_is_within(pattern, directory))
            APPEND(pool, &anchored,
                   pool_format(pool, "%s/%s", hides_escape(pool, directory, "*?[\\"),
                               pattern + strspn(pattern, "/")));
    }
    return anchored;
}

static const struct options *anchor_patterns(struct pool *pool, const struct options *options,
                                             const char *directory, const char *workspace)
{
    struct options anchored = {0};

    if (!directory || !workspace || strcmp(directory, workspace) == 0 ||
        (!paths_is_within(directory, workspace) && !paths_is_within(workspace, directory)))
        return options;
    anchored.spec.hides = anchor(pool, options->spec.hides, directory, workspace);
    anchored.spec.held_back = anchor(pool, options->spec.held_back, directory, workspace);
    return options_layer(pool, options, &anchored);
}

static struct options *join_files(struct pool *pool, const struct config *own,
                                  struct configs configs, const char *workspace)
{
    struct options *joined = options_layer(pool, NULL, &own->options);

    FOR_EACH (config, configs)
        joined = options_layer(
            pool, joined, anchor_patterns(pool, &config->options, config->directory, workspace));
    return joined;
}

/* A script keeps its directory, unless the project says otherwise; so does a sandbox made there. */
static const char *default_workspace(struct pool *pool, const char *project, const char *repository,
                                     struct configs configs, bool is_interactive)
{
    struct texts existing = {0};

    FOR_EACH (config, configs)
        is_interactive |= text_equals(config->directory, repository);
    if (!repository || !is_interactive || strcmp(repository, project) == 0)
        return project;
    sandboxes_of_directory(pool, project, true, &existing, &(struct error){0});
    return existing.count ? project : repository;
}

static const struct record *find_record(struct pool *pool, const char *name)
{
    return name ? sandboxes_record(pool, name, &(struct error){0}) : NULL;
}

/* The user's own file and that of this very directory mean the workspace's top, as a flag does. */
static bool is_workspace_from_above(struct configs configs, const char *here)
{
    for (size_t i = configs.count; i--;)
        if (configs.items[i]->options.spec.workspace)
            return !text_equals(configs.items[i]->directory, here);
    return false;
}

static int compare_depth(const void *left, const void *right)
{
    return strcmp((*(const struct config *const *)left)->directory,
                  (*(const struct config *const *)right)->directory);
}

/* A file that has applied to a kept sandbox goes on doing so, or a `cd` would lift its protections.
 */
int plan_name(struct caller *caller, struct plan *plan, const char *name, struct error *err)
{
    struct pool *pool = caller->pool;
    const struct record *record = find_record(pool, name);
    struct texts directories = {0}, earlier = {0};
    struct configs configs = {0};

    FOR_EACH (config, plan->configs) {
        APPEND(pool, &configs, config);
        APPEND(pool, &directories, config->directory);
    }
    for (size_t i = 0; plan->own && record && i < record->config_directories.count; i++) {
        const char *directory = record->config_directories.items[i];

        if (!texts_have(directories, directory) && paths_is_within(directory, plan->workspace))
            APPEND(pool, &earlier, directory);
    }
    if (read_project_files(caller, earlier, &configs, err) < 0)
        return -1;
    if (configs.count)
        qsort(configs.items, configs.count, sizeof(void *), compare_depth);
    plan->launch.config_directories = (struct texts){0};
    FOR_EACH (config, configs)
        APPEND(pool, &plan->launch.config_directories, config->directory);
    plan->launch.name = name;
    plan->record = record;
    plan->launch.change.config =
        plan->own ? join_files(pool, plan->own, configs, plan->workspace) : NULL;
    plan->effective = options_layer(pool, plan->launch.change.config, plan->flags);
    caller->quiet = plan->effective->quiet;
    return 0;
}

/* Its directory is not the user's alone, so anyone could have put it there. */
static void mention_passed_over(struct caller *caller, struct texts places)
{
    const char *above =
        places.count ? dirname(pool_format(caller->pool, "%s", places.items[places.count - 1]))
                     : "/";
    const char *path = pool_format(caller->pool, "%s/" CONFIG_NAME, above);

    if (above[1] && !text_equals(above, getenv("HOME")) && access(path, F_OK) == 0)
        caller_warn(caller, "warning: %s does not apply here, as others can write to its directory",
                    path);
}

int plan_make(struct caller *caller, struct plan *plan, const struct options *given,
              bool is_interactive, struct error *err)
{
    struct pool *pool = caller->pool;
    const struct record *record = find_record(pool, given->name);
    const char *here = pool_adopt(pool, getcwd(NULL, 0));
    const char *project = given->spec.workspace
                              ?: record && record->project ? record->project
                                                           : here;
    struct texts places = project ? project_places(pool, project) : (struct texts){0};
    struct options *flags = POOL_COPY(pool, *given);
    const struct config *own = NULL;
    struct configs configs = {0};

    if (!given->no_config && (!(own = config_read_own(pool, project, err)) ||
                              read_project_files(caller, places, &configs, err) < 0))
        return -1;

    const struct options *said =
        options_layer(pool, own ? join_files(pool, own, configs, NULL) : NULL, flags);
    const char *name = said->name, *workspace = said->spec.workspace;
    bool reviews = said->spec.workspace_mode == WORKSPACE_REVIEW;
    bool is_from_above = !flags->spec.workspace && is_workspace_from_above(configs, here);
    if (!given->name)
        record = find_record(pool, name);
    if (!workspace && record)
        workspace = record_spec(pool, record)->workspace;

    const char *repository = workspace ? NULL : project_repository(pool, places);
    if (!workspace &&
        (said->persist || (reviews && !name) || (is_interactive && repository && !record))) {
        workspace =
            project ? default_workspace(pool, project, repository, configs, is_interactive) : ".";
        if (options_set(pool, flags, OPTION_ROW(spec.workspace), workspace, NULL, err) < 0)
            return -1;
        workspace = flags->spec.workspace;
        is_from_above = true;
    }
    if (!name && (said->persist || reviews))
        name = said->persist ? launch_name_for(pool, workspace) : review_name_for(pool, workspace);

    *plan = (struct plan){
        .launch = {.mode = name ? LAUNCH_RUN : LAUNCH_THROWAWAY,
                   .project =
                       is_from_above && paths_is_within(project, workspace) ? workspace : project},
        .flags = anchor_patterns(pool, flags, here, workspace),
        .misses_repository = repository && !workspace && !record && !said->spec.mounts.count,
        .own = own,
        .configs = configs,
        .workspace = workspace};
    plan->launch.change.flags = plan->flags;
    if (is_from_above && here && workspace && paths_is_within(here, workspace) &&
        strcmp(here, workspace) != 0)
        plan->subdirectory = here + strlen(workspace) + (workspace[1] ? 1 : 0);
    if (own)
        mention_passed_over(caller, places);
    return plan_name(caller, plan, name, err);
}

static uint64_t spare_time(const struct plan *plan)
{
    bool is_built = reference_is_dockerfile(plan->effective->spec.image ?: "");

    return plan->launch.name || is_built ? 0 : plan->effective->spare;
}

int plan_launch(struct caller *caller, const struct plan *plan, struct lease *lease,
                struct error *err)
{
    if (plan->launch.name && plan->flags->spare)
        return error_usage(err, "--spare is for throwaways, and the sandbox %s is kept",
                           plan->launch.name);
    return (spare_time(plan) ? spares_launch : launch_sandbox)(caller, &plan->launch, lease, err);
}

int plan_release(struct caller *caller, const struct plan *plan, struct lease *lease,
                 struct error *err)
{
    int result = launch_release(lease, err);

    if (spare_time(plan))
        spares_leave(caller, &plan->launch, spare_time(plan), LAUNCH_UNTIL_SPAWNED);
    return result;
}

const struct options *plan_users_options(struct pool *pool, const struct plan *plan)
{
    struct options *options = POOL_COPY(pool, *plan->effective);
    struct change change = plan->launch.change;

    if (!plan->record)
        return options;
    change.runner = &(struct options){0};
    change.lasts = true;

    struct layers layers = layers_change(pool, plan->record->layers, &change);
    return options_layer(pool, options, layers_resolve(pool, &layers));
}

/* The sandbox has the files' variables and those of earlier runs already. */
struct command plan_command(struct pool *pool, const struct plan *plan, struct texts argv)
{
    const struct options *in_force = plan_users_options(pool, plan);
    struct command command = command_of(in_force, argv);

    command.env = plan->flags->spec.env;
    command.workdir = command.workdir ?: plan->subdirectory;
    return command;
}
