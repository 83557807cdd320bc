/* The commands that start a sandbox, or a command in one. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/config.h"
#include "cli/report.h"
#include "cli/session.h"
#include "sdk/launch.h"
#include "sdk/sandboxes.h"

/* A launch, with the storage that it points into. */
struct plan {
    struct launch launch;
    char *name, *project;
    json_t *effective; /* the flags over the config files */
};

static void free_plan(struct plan *plan)
{
    free(plan->name);
    free(plan->project);
    json_decref(plan->effective);
    json_decref(plan->launch.configured);
    json_decref(plan->launch.command);
}
#define AUTO_PLAN __attribute__((cleanup(free_plan)))

static void show_progress(const json_t *message)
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

static int make_plan(struct plan *plan, const struct invocation *invocation, struct error *err)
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
    if (!json_get_text(plan->effective, "workspace") &&
        (persists || (invocation->is_bare && is_in_git_repository()))) {
        if (options_set(flags, options_find("workspace"), ".", plan->project, err) < 0)
            return -1;
        json_object_set(plan->effective, "workspace", json_object_get(flags, "workspace"));
    }
    if (!plan->name && json_get_text(plan->effective, "name"))
        plan->name = json_to_bytes(json_object_get(plan->effective, "name"));
    if (!plan->name && persists)
        plan->name = launch_name_for(json_get_text(plan->effective, "workspace"));
    launch->name = plan->name;
    launch->mode = plan->name ? LAUNCH_RUN : LAUNCH_THROWAWAY;
    launch->quiet = json_get_flag(plan->effective, "quiet");
    launch->progress = launch->quiet ? NULL : show_progress;
    return 0;
}

/* A kept sandbox's own variables are in it already, and flags that are absent leave it its own. */
static json_t *request_for_run(const struct plan *plan, char **argv)
{
    struct error ignored;
    json_auto_t *record = plan->name ? sandboxes_record(plan->name, &ignored) : NULL;
    json_auto_t *earlier =
        options_subtract(json_object_get(record, "options"), json_object_get(record, "implied"));
    json_auto_t *below = options_layer(plan->launch.configured, earlier);
    json_auto_t *options = options_layer(below, plan->launch.options);

    return session_request(options, argv);
}

int cli_run_timed(const struct invocation *invocation, json_t **phases, struct error *err)
{
    AUTO_PLAN struct plan plan = {0};
    struct sandbox_handle handle;

    if (make_plan(&plan, invocation, err) < 0)
        return -1;
    if (json_get_flag(plan.effective, "detach") && !plan.name)
        return error_set(err, "--detach needs a kept sandbox: add --persist or --name");
    if (launch_sandbox(&plan.launch, &handle, err) < 0)
        return -1;
    *phases = json_incref(handle.phases);

    int status = session_run(handle.name, plan.name, request_for_run(&plan, invocation->rest), err);
    launch_release(&handle);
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

    if (make_plan(&plan, invocation, err) < 0)
        return -1;
    if (!plan.name)
        return error_set(err, "create needs a name, or --persist for the workspace's own");
    plan.launch.mode = LAUNCH_CREATE;
    if (*invocation->rest || json_get_flag(plan.effective, "entrypoint")) {
        plan.launch.command = json_pack("{s[] sO* sO*}", "argv", "timeout",
                                        json_object_get(plan.effective, "timeout"), "entrypoint",
                                        json_object_get(plan.effective, "entrypoint"));
        for (char **word = invocation->rest; *word; word++)
            json_append_at(plan.launch.command, "argv", json_from_bytes(*word));
    } else if (json_object_get(invocation->options, "timeout")) {
        return error_set(err, "--timeout needs a command to apply to");
    }
    return launch_and_report(invocation, &plan.launch, err);
}

int cli_start(const struct invocation *invocation, struct error *err)
{
    AUTO_FREE char *name = cli_sandbox_name(invocation, *invocation->operands, err);
    bool quiet = json_get_flag(invocation->options, "quiet");
    struct launch launch = {.mode = LAUNCH_START,
                            .name = name,
                            .quiet = quiet,
                            .progress = quiet ? NULL : show_progress};

    return name ? launch_and_report(invocation, &launch, err) : -1;
}

static int join(const struct invocation *invocation, json_t *request, struct error *err)
{
    json_auto_t *held = request;
    AUTO_FREE char *name = cli_sandbox_name(invocation, *invocation->operands, err);
    json_auto_t *record = name ? sandboxes_record(name, err) : NULL;

    return record ? session_run(name, json_get_flag(record, "kept"), json_incref(held), err) : -1;
}

int cli_exec(const struct invocation *invocation, struct error *err)
{
    return join(invocation, session_request(invocation->options, invocation->rest), err);
}

int cli_attach(const struct invocation *invocation, struct error *err)
{
    return join(invocation, session_attach_request(), err);
}
