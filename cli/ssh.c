/* `ssh-config`, and the command that its entry has ssh run. */
#include "core/ssh.h"
#include "cli/commands.h"
#include "cli/session.h"

int cli_ssh_config(const struct invocation *invocation, struct error *err)
{
    const char *name = cli_sandbox(invocation, err);
    const char *entry = name ? ssh_entry(invocation->pool, name, err) : NULL;

    if (!entry)
        return -1;
    fputs(entry, stdout);
    return 0;
}

int cli_ssh_proxy(const struct invocation *invocation, struct error *err)
{
    const char *name = cli_sandbox(invocation, err);
    struct command command;

    if (!name || ssh_prepare(invocation->caller, name, &command, err) < 0)
        return -1;
    return session_run(invocation->caller, name, true, command, &(struct options){.no_tty = true},
                       err);
}
