#include "cli/plan.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/config.h"
#include "cli/review/review.h"
#include "cli/session.h"
#include "sdk/sandboxes.h"

void plan_free(struct plan *plan)
{
    free(plan->name);
    free(plan->project);
    json_decref(plan->effective);
    json_decref(plan->launch.configured);
    json_decref(plan->launch.command);
}

void plan_show_progress(const json_t *message)
{
    AUTO_FREE char *output = json_to_bytes(json_object_get(message, "output"));

    if (json_get_text(message, "notice"))
        log_line("%s", json_get_text(message, "notice"));
    text_print(stderr, output, strlen(output));
}

static bool is_in_git_repository(void)
{
    AUTO_FREE char *path = getcwd(NULL, 0);

    for (char *end = path ? path + strlen(path) : NULL; end; end = strrchr(path, '/')) {
        *end = '\0';

        AUTO_FREE char *git = must_format("%s/.git", path);
        if (access(git, F_OK) == 0)
            return true;
    }
    return false;
}

/* Whose config file applies: the workspace's, or the one that a kept sandbox was made under. */
static char *project_directory(const json_t *flags, const char *name)
{
    struct error ignored;
    json_auto_t *record = name ? sandboxes_record(name, &ignored) : NULL;
    const char *known = json_get_text(flags, "workspace");

    if (!known)
        known = json_get_text(record, "project");
    return known ? must_format("%s", known) : getcwd(NULL, 0);
}

int plan_make(struct plan *plan, const struct invocation *invocation, struct error *err)
{
    struct launch *launch = &plan->launch;
    json_t *flags = launch->options = invocation->options;

    if ((*invocation->operands || json_get_text(flags, "name")) &&
        !(plan->name = cli_sandbox_name(invocation, *invocation->operands, err)))
        return -1;
    launch->project = plan->project = project_directory(flags, plan->name);
    if (!json_get_flag(flags, "no-config") &&
        !(launch->configured = config_load(plan->project, err)))
        return -1;
    plan->effective = options_layer(launch->configured, flags);

    bool persists = json_get_flag(plan->effective, "persist");
    bool reviews = json_text_is(plan->effective, "workspace-mode", "review");
    if (!json_get_text(plan->effective, "workspace") &&
        (persists || (reviews && !plan->name) || (invocation->is_bare && is_in_git_repository()))) {
        if (options_set(flags, options_find("workspace"), ".", plan->project, err) < 0)
            return -1;
        json_object_set(plan->effective, "workspace", json_object_get(flags, "workspace"));
    }
    if (!plan->name && json_get_text(plan->effective, "name"))
        plan->name = json_to_bytes(json_object_get(plan->effective, "name"));
    if (!plan->name && persists)
        plan->name = launch_name_for(json_get_text(plan->effective, "workspace"));
    if (!plan->name && reviews)
        plan->name = review_name_for(json_get_text(plan->effective, "workspace"));
    launch->name = plan->name;
    launch->mode = plan->name ? LAUNCH_RUN : LAUNCH_THROWAWAY;
    launch->quiet = json_get_flag(plan->effective, "quiet");
    launch->progress = launch->quiet ? NULL : plan_show_progress;
    return 0;
}

/* A kept sandbox's own variables are in it already, and flags that are absent leave it its own. */
json_t *plan_options(const struct plan *plan)
{
    struct error ignored;
    json_auto_t *record = plan->name ? sandboxes_record(plan->name, &ignored) : NULL;
    json_auto_t *earlier =
        options_subtract(json_object_get(record, "options"), json_object_get(record, "implied"));
    json_auto_t *below = options_layer(plan->launch.configured, earlier);

    return options_layer(below, plan->launch.options);
}

json_t *plan_request(const struct plan *plan, char **argv)
{
    json_auto_t *options = plan_options(plan);

    return session_request(options, argv);
}
