#include "cli/wake.h"

#include "sdk/launch.h"
#include "sdk/sandboxes.h"

int wake(const char *name, struct error *err)
{
    AUTO_DISCONNECT struct connection connection = CONNECTION_CLOSED;
    struct launch launch = {.mode = LAUNCH_START, .name = name, .quiet = true};
    struct sandbox_handle handle;

    if (connection_open(&connection, name, err) == 0)
        return false;
    if (err->code != ESRCH || launch_sandbox(&launch, &handle, err) < 0)
        return -1;
    launch_release(&handle);
    return true;
}

int let_rest(const char *name, bool was_woken, int result, struct error *err)
{
    struct error second;
    json_auto_t *status =
        was_woken ? connection_call(name, json_pack("{ss}", "request", "status"), &second) : NULL;

    if (!status || json_get_number(status, "commands"))
        return result;
    return sandboxes_stop(name, result < 0 ? &second : err) < 0 ? -1 : result;
}
