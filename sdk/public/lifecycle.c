/* agentvm.h: making, finding and ending sandboxes. */
#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "proto/options.h"
#include "sdk/launch.h"
#include "sdk/public/call.h"
#include "sdk/public/parts.h"
#include "sdk/sandboxes.h"

struct agentvm_sandbox {
    struct sandbox_handle handle;
};

/* Takes no memory. A supervisor that loses its owner cleans up by itself. */
static void let_go(struct agentvm_sandbox **sandbox)
{
    if (!*sandbox)
        return;
    connection_close(&(*sandbox)->handle.owner);
    json_decref((*sandbox)->handle.phases);
    free(*sandbox);
}
#define AUTO_SANDBOX __attribute__((cleanup(let_go)))

static struct agentvm_sandbox *launch_with(struct launch launch, struct error *err)
{
    AUTO_FREE char *supervisor = parts_find_supervisor(err);

    if (!supervisor)
        return NULL;
    launch.supervisor = supervisor;
    launch.quiet = true;

    AUTO_SANDBOX struct agentvm_sandbox *sandbox = must_alloc(sizeof(*sandbox));
    return launch_sandbox(&launch, &sandbox->handle, err) < 0 ? NULL : TAKE(sandbox);
}

struct agentvm_sandbox *agentvm_launch(const char *name, const char *const *options,
                                       struct agentvm_error *error)
{
    CALL(error, NULL);
    json_auto_t *given = call_options(options, OPTION_SANDBOX, err);

    if (!given || (name && !call_is_name(name, err)))
        return NULL;
    return launch_with(
        (struct launch){name ? LAUNCH_HELD : LAUNCH_THROWAWAY, name, .options = given}, err);
}

const char *agentvm_name(const struct agentvm_sandbox *sandbox)
{
    return sandbox ? sandbox->handle.name : NULL;
}

void agentvm_release(struct agentvm_sandbox *sandbox)
{
    CALL(NULL, );
    AUTO_SANDBOX struct agentvm_sandbox *held = sandbox;

    if (held)
        launch_release(&held->handle);
}

int agentvm_create(const char *name, const char *const *options, const char *const *argv,
                   struct agentvm_error *error)
{
    CALL(error, -1);
    json_auto_t *given = call_options(options, OPTION_SANDBOX, err);

    if (!given || !call_is_name(name, err))
        return -1;

    json_auto_t *command = launch_command(given, argv ?: (const char *[]){NULL});
    struct launch launch = {
        .mode = LAUNCH_CREATE, .name = name, .options = given, .command = command};
    AUTO_SANDBOX struct agentvm_sandbox *sandbox = launch_with(launch, err);
    return sandbox ? 0 : -1;
}

int call_start(const char *name, struct error *err)
{
    AUTO_SANDBOX struct agentvm_sandbox *sandbox =
        launch_with((struct launch){.mode = LAUNCH_START, .name = name}, err);

    return sandbox ? 0 : -1;
}

int call_wake(const char *name, struct error *err)
{
    return sandboxes_is_suspended(name) ? call_start(name, err) : 0;
}

int agentvm_start(const char *name, struct agentvm_error *error)
{
    CALL(error, -1);

    return call_is_name(name, err) ? call_start(name, err) : -1;
}

int agentvm_suspend(const char *name, struct agentvm_error *error)
{
    CALL(error, -1);

    return call_is_name(name, err) ? sandboxes_suspend(name, err) : -1;
}

int agentvm_resume(const char *name, struct agentvm_error *error)
{
    CALL(error, -1);

    if (!call_is_name(name, err) || call_wake(name, err) < 0)
        return -1;
    return call_request(name, json_pack("{ss}", "request", "resume"), err);
}

int agentvm_stop(const char *name, struct agentvm_error *error)
{
    CALL(error, -1);
    if (!call_is_name(name, err))
        return -1;
    call_wake(name, &(struct error){0}); /* so that its processes get their TERM */
    return sandboxes_stop(name, err);
}

int agentvm_destroy(const char *name, struct agentvm_error *error)
{
    CALL(error, -1);
    return call_is_name(name, err) ? sandboxes_destroy(name, err) : -1;
}

char *agentvm_inspect(const char *name, struct agentvm_error *error)
{
    CALL(error, NULL);
    return call_is_name(name, err) ? call_json_text(sandboxes_describe(name, err)) : NULL;
}

char *agentvm_list(struct agentvm_error *error)
{
    CALL(error, NULL);
    return call_json_text(sandboxes_list(err));
}

char *agentvm_prune(struct agentvm_error *error)
{
    CALL(error, NULL);
    return call_json_text(sandboxes_sweep(err));
}

char *agentvm_logs(const char *name, size_t *size, struct agentvm_error *error)
{
    CALL(error, NULL);
    AUTO_CLOSE int dir = call_is_name(name, err) ? record_open_dir(name, err) : -1;
    size_t older_size = 0, newer_size = 0;

    if (dir < 0)
        return NULL;

    AUTO_FREE char *older = file_read(dir, RECORD_OLD_LOG, AGENTVM_OUTPUT_MAX, &older_size, err);
    if (!older && err->code != ENOENT)
        return NULL;

    AUTO_FREE char *newer = file_read(dir, RECORD_LOG, AGENTVM_OUTPUT_MAX, &newer_size, err);
    if (!newer && err->code != ENOENT)
        return NULL;

    char *both = must_alloc(older_size + newer_size + 1);
    memcpy(mempcpy(both, older ?: "", older_size), newer ?: "", newer_size);
    if (size)
        *size = older_size + newer_size;
    return both;
}
