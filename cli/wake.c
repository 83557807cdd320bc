#include "cli/wake.h"

#include "cli/plan.h"
#include "sdk/launch.h"
#include "sdk/sandboxes.h"

int wake_aloud(const struct invocation *invocation, const char *name, struct error *err)
{
    bool quiet = json_get_flag(invocation->options, "quiet");

    return launch_start(&(struct launch){.name = name,
                                         .quiet = quiet,
                                         .progress = quiet ? NULL : plan_show_progress},
                        err);
}

int wake(const char *name, struct error *err)
{
    AUTO_DISCONNECT struct connection connection = CONNECTION_CLOSED;
    bool was_stopped = !sandboxes_is_suspended(name);

    if (connection_open(&connection, name, err) == 0)
        return false;
    if (err->code != ESRCH || launch_start(&(struct launch){.name = name, .quiet = true}, err) < 0)
        return -1;
    return was_stopped;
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
