#include "sandbox/command_plan.h"

#include "sandbox/network.h"
#include "sandbox/sandbox.h"

#define WORKSPACE "/workspace"

/* An image's config has "" for what it leaves unset. */
static const char *image_text(const struct sandbox *sandbox, const char *key)
{
    const char *text = json_get_text(sandbox->image.config, key);

    return text && *text ? text : NULL;
}

const char *command_plan_user(const struct sandbox *sandbox)
{
    const char *user = json_get_text(sandbox->spec, "user");

    return user ? user : image_text(sandbox, "User");
}

static json_t *plan_arguments(const struct sandbox *sandbox, const json_t *request)
{
    json_t *given = json_object_get(request, "argv"), *argv = json_array();

    if (json_get_flag(request, "entrypoint")) {
        json_array_extend(argv, json_object_get(sandbox->image.config, "Entrypoint"));
        if (!json_array_size(given))
            json_array_extend(argv, json_object_get(sandbox->image.config, "Cmd"));
    }
    json_array_extend(argv, given);
    return argv;
}

/* What a tool of init's needs to know of the sandbox. */
static json_t *plan_tool_environment(const struct sandbox *sandbox)
{
    AUTO_FREE char *config = json_dumps(sandbox->image.config, JSON_COMPACT | JSON_ENSURE_ASCII);

    return json_pack("[s+s+]", "SANDBOX_USER=", command_plan_user(sandbox) ?: "",
                     "IMAGE_CONFIG=", config);
}

/* A later entry replaces an earlier one. */
static json_t *plan_environment(const struct sandbox *sandbox, const json_t *request)
{
    json_auto_t *credentials = network_environment(sandbox->network);
    json_t *env = json_array();

    json_array_extend(env, json_object_get(sandbox->image.config, "Env"));
    json_array_extend(env, credentials);
    json_array_extend(env, json_object_get(sandbox->spec, "env"));
    json_array_extend(env, json_object_get(request, "env"));
    return env;
}

/* A relative directory is taken from the one that would apply without it. */
static void plan_directory(const struct sandbox *sandbox, const json_t *request, json_t *plan)
{
    bool has_workspace = json_object_get(sandbox->spec, "workspace");
    const char *base = has_workspace ? WORKSPACE : image_text(sandbox, "WorkingDir");
    const char *given = json_get_text(request, "workdir");

    if (!given && (!json_get_flag(request, "tool") || json_get_flag(request, "as-user")))
        given = json_get_text(sandbox->spec, "workdir");
    if (given && *given != '/' && base)
        json_object_set_new(plan, "workdir", json_sprintf("%s/%s", base, given));
    else
        json_object_set_new(plan, "workdir", json_string(given ? given : base));
    json_object_set_new(plan, "make-workdir", json_boolean(!given && base && !has_workspace));
}

static bool is_list_of_text(const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!json_string_value(json_array_get(list, i)))
            return false;
    return !list || json_is_array(list);
}

json_t *command_plan(const struct sandbox *sandbox, const json_t *request, struct error *err)
{
    const char *user = NULL, *workdir;
    json_int_t timeout = 0, rows, columns;
    int tool = 0, flag;
    json_error_t problem;

    if (json_unpack_ex((json_t *)request, &problem, 0, "{s?s s?s s?I s?b s?b s?b s?{sIsI}}", "user",
                       &user, "workdir", &workdir, "timeout", &timeout, "tool", &tool, "detach",
                       &flag, "entrypoint", &flag, "terminal", "rows", &rows, "columns",
                       &columns) < 0) {
        error_set(err, "the command is malformed: %s", problem.text);
        return NULL;
    }
    if (!is_list_of_text(json_object_get(request, "argv")) ||
        !is_list_of_text(json_object_get(request, "env")) || timeout < 0 ||
        timeout > INT64_C(1) << 40) {
        error_set(err, "the command's argv and env must be arrays of strings, and its timeout a "
                       "number of milliseconds");
        return NULL;
    }

    json_t *plan =
        json_pack("{so so ss* sI sb sO*}", "argv", plan_arguments(sandbox, request), "env",
                  tool ? plan_tool_environment(sandbox) : plan_environment(sandbox, request),
                  "user", user ? user : command_plan_user(sandbox), "timeout", timeout, "tool",
                  tool, "terminal", json_object_get(request, "terminal"));
    json_object_set(plan, "role", json_object_get(request, "role"));
    json_object_set(plan, "rejoin", json_object_get(request, "rejoin"));
    json_object_set(plan, "as-user", json_object_get(request, "as-user"));
    plan_directory(sandbox, request, plan);
    return plan;
}
