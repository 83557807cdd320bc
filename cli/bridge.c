/* The commands through which a program in any language can own a sandbox and speak to it. */
#include <poll.h>

#include "cli/cli.h"
#include "cli/commands.h"
#include "cli/print.h"
#include "core/events.h"
#include "core/plan.h"

/* Prints events until the sandbox ends, or the other end of the standard stream `lifeline` does. */
static int print_events(const char *name, int lifeline, struct error *err)
{
    __attribute__((cleanup(subscription_close))) struct subscription events = {
        .connection = CONNECTION_CLOSED};
    char ignored[4 * KIB];

    if (subscription_open(&events, name, err) < 0)
        return -1;
    for (;;) {
        bool is_input = lifeline == STDIN_FILENO;
        struct pollfd fds[] = {{events.connection.fd, POLLIN, 0},
                               {lifeline, is_input ? POLLIN : 0, 0}};
        AUTO_POOL struct pool pool = {0};
        const char *event = subscription_next(&events, 0, &pool, err);

        if (event && puts(event) >= 0)
            continue;
        if (print_flush(err) < 0)
            return -1;
        if (err->code != EAGAIN)
            return err->code == ESRCH ? 0 : -1;
        if (poll(fds, ARRAY_SIZE(fds), -1) > 0 && fds[1].revents &&
            (!is_input || read(lifeline, ignored, sizeof(ignored)) <= 0))
            return 0;
    }
}

int cli_events(const struct invocation *invocation, struct error *err)
{
    const char *name = cli_sandbox(invocation, err);

    return name ? print_events(name, STDOUT_FILENO, err) : -1;
}

int cli_hold(const struct invocation *invocation, struct error *err)
{
    struct lease lease;
    struct plan plan;

    if (plan_make(invocation->caller, &plan, &invocation->options, false, err) < 0)
        return -1;
    if (plan.launch.name)
        plan.launch.mode = LAUNCH_HELD;
    if (plan_launch(invocation->caller, &plan, &lease, err) < 0)
        return -1;
    printf("{\"event\":\"ready\",\"name\":\"%s\"}\n", lease.name);

    int result = print_events(lease.name, STDIN_FILENO, err);
    if (plan_release(invocation->caller, &plan, &lease, result < 0 ? &(struct error){0} : err) < 0)
        return -1;
    return result;
}

int cli_request(const struct invocation *invocation, struct error *err)
{
    const char *name = cli_sandbox(invocation, err);
    char *request = name ? pool_alloc(invocation->pool, MESSAGE_SIZE_MAX + 2) : NULL;

    if (!request)
        return -1;
    if (fd_read_all(STDIN_FILENO, request, MESSAGE_SIZE_MAX + 1) < 0)
        return error_errno(err, "cannot read standard input");
    if (request[MESSAGE_SIZE_MAX])
        return error_usage(err, "the request is over the limit of %d MiB",
                           (int)(MESSAGE_SIZE_MAX / MIB));

    const char *answer = connection_call_json(invocation->pool, name, request, err);
    if (answer)
        puts(answer);
    return answer ? 0 : -1;
}
