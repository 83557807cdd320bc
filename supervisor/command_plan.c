#include "supervisor/command_plan.h"

#include "proto/json.h"
#include "supervisor/sandbox.h"

/* guest-init/process.h says what init makes of it. */
struct order {
    const struct command *command;
    bool make_workdir, to_log;
    uint64_t job;
};

/* clang-format off */
static const struct shape order_shape = SHAPE(order,
    MEMBER_AS(order, command, NULL, command_shape, MEMBER_INLINE),
    MEMBER(order, make_workdir, "make-workdir", MEMBER_SPARSE),
    MEMBER(order, to_log, "log", MEMBER_SPARSE),
    MEMBER(order, job, "job", MEMBER_SPARSE));
/* clang-format on */

/* An image's config has "" for what it leaves unset. */
static const char *image_text(const struct sandbox *sandbox, const char *key)
{
    const char *text = json_get_text(sandbox->image.config, key);

    return text && *text ? text : NULL;
}

static struct texts image_texts(const struct sandbox *sandbox, const char *key, struct pool *pool)
{
    struct member member = {key, 0, &shape_text, MEMBER_LIST};
    struct texts texts = {0};

    member_read(&member, &texts, sandbox->image.config, pool, &(struct error){0});
    return texts;
}

const char *command_plan_user(const struct sandbox *sandbox)
{
    return sandbox->spec->user ?: image_text(sandbox, "User");
}

/* What a tool of init's needs to know of the sandbox. */
static struct texts tool_environment(const struct sandbox *sandbox, struct pool *pool)
{
    AUTO_FREE char *config = json_to_text(sandbox->image.config, JSON_COMPACT | JSON_ENSURE_ASCII);
    struct texts env = {0};

    APPEND(pool, &env, pool_format(pool, "SANDBOX_USER=%s", command_plan_user(sandbox) ?: ""));
    APPEND(pool, &env, pool_format(pool, "IMAGE_CONFIG=%s", config));
    return env;
}

/* A later entry replaces an earlier one. */
static struct texts environment(struct sandbox *sandbox, struct texts own, struct pool *pool)
{
    struct texts env =
        sandbox->first_spec->container ? (struct texts){0} : image_texts(sandbox, "Env", pool);

    env = texts_concat(pool, env, network_environment(sandbox->network, pool));
    return texts_concat(pool, env, texts_concat(pool, sandbox->spec->env, own));
}

const char *command_plan(struct sandbox *sandbox, const struct command *command, bool to_log,
                         uint64_t job, struct pool *pool)
{
    const struct spec *spec = sandbox->spec;
    const char *base = spec->workspace ? GUEST_WORKSPACE : image_text(sandbox, "WorkingDir");
    const char *workdir = command->workdir;
    struct command whole = *command;

    if (command->entrypoint)
        whole.argv =
            texts_concat(pool, image_texts(sandbox, "Entrypoint", pool),
                         whole.argv.count ? whole.argv : image_texts(sandbox, "Cmd", pool));
    whole.env =
        command->tool ? tool_environment(sandbox, pool) : environment(sandbox, command->env, pool);
    whole.no_input = (command->no_input || to_log) && !command->terminal;
    whole.user = command->user ?: command_plan_user(sandbox);

    /* A relative directory is taken from the one that would apply without it. */
    if (!workdir && (!command->tool || command->as_user))
        workdir = spec->workdir;
    whole.workdir = workdir && *workdir != '/' && base ? pool_format(pool, "%s/%s", base, workdir)
                                                       : workdir ?: base;

    struct order order = {&whole, !workdir && base && !spec->workspace, to_log, job};
    return shape_print(&order_shape, &order, JSON_COMPACT, pool);
}
