/* `mount add` and `mount remove`, which are `update` for one option. */
#include "cli/commands.h"
#include "core/launch.h"

static int update(const struct invocation *invocation, const struct options *flags,
                  struct error *err)
{
    struct launch launch = {LAUNCH_UPDATE, cli_sandbox_named(invocation, NULL, err),
                            .change.flags = flags};

    if (!launch.name || launch_kept(invocation->caller, &launch, err) < 0)
        return -1;
    return cli_report(invocation, launch.name, err);
}

int cli_mount_add(const struct invocation *invocation, struct error *err)
{
    struct options flags = {0};

    FOR_EACH (text, invocation->operands)
        if (options_set(invocation->pool, &flags, OPTION_ROW(spec.mounts), text, NULL, err) < 0)
            return -1;
    return update(invocation, &flags, err);
}

int cli_mount_remove(const struct invocation *invocation, struct error *err)
{
    struct options flags = {0};

    FOR_EACH (text, invocation->operands)
        APPEND(invocation->pool, &flags.removals, pool_format(invocation->pool, "mount=%s", text));
    return update(invocation, &flags, err);
}
