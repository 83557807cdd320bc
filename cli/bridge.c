/* The commands through which a program in any language can own a sandbox and speak to it. */
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/plan.h"

static void close_events(struct agentvm_events **events)
{
    agentvm_events_close(*events);
}

/* Prints events until the sandbox ends, or the descriptor `lifeline` does, unless that is -1. */
static int print_events(const char *name, int lifeline, struct error *err)
{
    __attribute__((cleanup(close_events))) struct agentvm_events *events =
        agentvm_events_open(name, cli_error(err));
    struct pollfd fds[] = {{agentvm_events_fd(events), POLLIN, 0}, {lifeline, POLLIN, 0}};
    char ignored[4 * KIB];

    while (events) {
        AUTO_FREE char *event = agentvm_events_next(events, 0, cli_error(err));

        if (event && puts(event) >= 0)
            continue;
        if (event || fflush(stdout) != 0)
            return error_errno(err, "cannot write to standard output");
        if (err->code != EAGAIN)
            return err->code == ESRCH ? 0 : -1;
        if (poll(fds, ARRAY_SIZE(fds), -1) > 0 && fds[1].revents &&
            read(lifeline, ignored, sizeof(ignored)) <= 0)
            return 0;
    }
    return -1;
}

int cli_events(const struct invocation *invocation, struct error *err)
{
    AUTO_FREE char *name = cli_sandbox_name(invocation, *invocation->operands, err);

    return name ? print_events(name, -1, err) : -1;
}

int cli_hold(const struct invocation *invocation, struct error *err)
{
    AUTO_PLAN struct plan plan = {0};
    struct sandbox_handle handle;

    if (plan_make(&plan, invocation, err) < 0)
        return -1;
    if (plan.name)
        plan.launch.mode = LAUNCH_HELD;
    if (launch_sandbox(&plan.launch, &handle, err) < 0)
        return -1;
    printf("{\"event\":\"ready\",\"name\":\"%s\"}\n", handle.name);

    int result = print_events(handle.name, STDIN_FILENO, err);
    launch_release(&handle);
    return result;
}

int cli_request(const struct invocation *invocation, struct error *err)
{
    AUTO_FREE char *name = cli_sandbox_name(invocation, *invocation->operands, err);
    AUTO_FREE char *request = name ? must_alloc(MESSAGE_SIZE_MAX + 2) : NULL;

    if (!request)
        return -1;
    if (fd_read_all(STDIN_FILENO, request, MESSAGE_SIZE_MAX + 1) < 0)
        return error_errno(err, "cannot read standard input");
    if (request[MESSAGE_SIZE_MAX])
        return error_set(err, "the request is over the limit of %d MiB",
                         (int)(MESSAGE_SIZE_MAX / MIB));

    AUTO_FREE char *answer = agentvm_request(name, request, cli_error(err));
    if (answer)
        puts(answer);
    return answer ? 0 : -1;
}
