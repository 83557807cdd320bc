/* agentvm.h: making, finding and ending sandboxes. */
#include "core/lifecycle.h"
#include "core/launch.h"
#include "core/logs.h"
#include "core/sandboxes.h"
#include "core/spares.h"
#include "sdk/public/call.h"

struct agentvm_sandbox {
    struct lease lease;
    struct pool pool; /* of the launch, if its release is to leave a spare */
    struct launch launch;
};

/* Takes no memory. */
static void let_go(struct agentvm_sandbox **sandbox)
{
    if (*sandbox) {
        launch_abandon(&(*sandbox)->lease);
        pool_free(&(*sandbox)->pool);
    }
    free(*sandbox);
}
#define AUTO_SANDBOX __attribute__((cleanup(let_go)))

struct agentvm_sandbox *agentvm_launch(const char *name, const char *const *options,
                                       struct agentvm_error *error)
{
    CALL(error, NULL);
    struct launch launch = {name ? LAUNCH_HELD : LAUNCH_THROWAWAY, name,
                            .change.flags =
                                call_options(caller, options, OPTION_SANDBOX, "spare", err)};

    if (!launch.change.flags)
        return NULL;

    bool uses_spares = launch.change.flags->spare;
    if (uses_spares && name)
        return AS_NULL(error_usage(err, "'spare' is for throwaways, which have no name"));

    AUTO_SANDBOX struct agentvm_sandbox *sandbox = must_alloc(sizeof(*sandbox));
    sandbox->lease = LEASE_NONE;
    if ((uses_spares ? spares_launch : launch_sandbox)(caller, &launch, &sandbox->lease, err) < 0)
        return NULL;
    if (uses_spares) {
        sandbox->launch = launch;
        sandbox->pool = *caller->pool;
        *caller->pool = (struct pool){0};
    }
    return TAKE(sandbox);
}

int agentvm_pool_resize(const char *const *options, size_t count, struct agentvm_error *error)
{
    CALL(error, -1);
    const struct options *given = call_options(caller, options, OPTION_SANDBOX, "spare", err);

    if (!given)
        return -1;
    if (count && !given->spare)
        return error_usage(err, "a pool needs the option spare=TIME, after which its spares end");
    return spares_resize(caller, &(struct launch){LAUNCH_THROWAWAY, .change.flags = given},
                         given->spare, count, err);
}

const char *agentvm_name(const struct agentvm_sandbox *sandbox)
{
    return sandbox ? sandbox->lease.name : NULL;
}

void agentvm_release(struct agentvm_sandbox *sandbox)
{
    CALL(NULL, );
    AUTO_SANDBOX struct agentvm_sandbox *held = sandbox;

    if (!held)
        return;
    launch_release(&held->lease, err);
    if (held->launch.change.flags) /* so that the pool has it, should that be emptied next */
        spares_leave(caller, &held->launch, held->launch.change.flags->spare, LAUNCH_UNTIL_OFFERED);
}

static int store(enum launch_mode mode, const char *name, const char *const *options,
                 const char *const *argv, struct agentvm_error *error)
{
    CALL(error, -1);
    const struct options *given =
        call_options(caller, options, OPTION_SANDBOX, mode == LAUNCH_UPDATE ? "remove" : NULL, err);

    if (!given || !call_is_name(name, err))
        return -1;

    struct launch launch = {mode, name, .change.flags = given,
                            .command = launch_command(caller->pool, given, texts_of(argv))};
    return launch_kept(caller, &launch, err);
}

int agentvm_create(const char *name, const char *const *options, const char *const *argv,
                   struct agentvm_error *error)
{
    return store(LAUNCH_CREATE, name, options, argv, error);
}

int agentvm_update(const char *name, const char *const *options, const char *const *argv,
                   struct agentvm_error *error)
{
    return store(LAUNCH_UPDATE, name, options, argv, error);
}

static int perform(int (*act)(struct caller *, const char *, struct error *), const char *name,
                   struct agentvm_error *error)
{
    CALL(error, -1);
    return call_is_name(name, err) ? act(caller, name, err) : -1;
}

int agentvm_start(const char *name, struct agentvm_error *error)
{
    return perform(launch_start, name, error);
}

int agentvm_pause(const char *name, struct agentvm_error *error)
{
    return perform(lifecycle_pause, name, error);
}

int agentvm_suspend(const char *name, struct agentvm_error *error)
{
    return perform(lifecycle_suspend, name, error);
}

int agentvm_resume(const char *name, struct agentvm_error *error)
{
    return perform(lifecycle_resume, name, error);
}

int agentvm_stop(const char *name, struct agentvm_error *error)
{
    return perform(lifecycle_stop, name, error);
}

int agentvm_destroy(const char *name, struct agentvm_error *error)
{
    CALL(error, -1);
    return call_is_name(name, err) ? lifecycle_destroy(caller, name, false, err) : -1;
}

int agentvm_force_destroy(const char *name, struct agentvm_error *error)
{
    CALL(error, -1);
    return call_is_name(name, err) ? lifecycle_destroy(caller, name, true, err) : -1;
}

char *agentvm_inspect(const char *name, struct agentvm_error *error)
{
    CALL(error, NULL);
    return call_json(&description_shape, call_is_name(name, err)
                                             ? sandboxes_describe(caller->pool, name, true, err)
                                             : NULL);
}

char *agentvm_list(struct agentvm_error *error)
{
    CALL(error, NULL);
    struct descriptions list = {0};

    return sandboxes_list(caller->pool, NULL, &list, err) < 0
               ? NULL
               : call_json_list(&description_shape, &list);
}

char *agentvm_prune(struct agentvm_error *error)
{
    CALL(error, NULL);
    struct texts removed = {0};

    return lifecycle_prune(caller, &(struct options){0}, &removed, err) < 0
               ? NULL
               : call_json_list(&shape_text, &removed);
}

static bool keep(void *context, const char *bytes, size_t size)
{
    buffer_append(context, bytes, size);
    return true;
}

char *agentvm_logs(const char *name, size_t *size, struct agentvm_error *error)
{
    CALL(error, NULL);
    __attribute__((cleanup(buffer_free))) struct buffer log = {0};

    if (!call_is_name(name, err) || logs_read(name, false, keep, &log, err) < 0)
        return NULL;
    if (size)
        *size = log.length;
    return memcpy(must_alloc(log.length + 1), buffer_bytes(&log) ?: "", log.length);
}
