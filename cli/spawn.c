/*
 * `spawn`: the protocol's `exec` request, for a language that cannot pass descriptors over a socket
 * but can give them to a child. The command's bytes never pass through this process.
 */
#include <fcntl.h>
#include <poll.h>

#include "cli/cli.h"
#include "cli/commands.h"
#include "cli/print.h"
#include "core/execution.h"

#define FIRST_STREAM 3
#define READ_SIZE (64 * KIB)

/* Returns false at the end of the input. That may be a pipe, which message_read does not take. */
static bool read_more(struct message_reader *input)
{
    ssize_t got = read(STDIN_FILENO, buffer_reserve(&input->in, READ_SIZE), READ_SIZE);

    input->in.length += (size_t)MAX(got, 0);
    return got > 0;
}

static const struct command *read_command(struct message_reader *input, struct pool *pool,
                                          struct error *err)
{
    json_auto_t *message = NULL;
    int found;

    while ((found = message_next(input, &message, err)) == 0)
        if (!read_more(input))
            return AS_NULL(error_usage(err, "standard input must begin with a line of JSON"));

    const struct command *command =
        found < 0 ? NULL : shape_read(&command_shape, message, pool, err);
    return command ?: AS_NULL(error_as(err, ERROR_USAGE));
}

static int take_streams(struct fd_list *streams, struct error *err)
{
    for (int fd = FIRST_STREAM; fd < FIRST_STREAM + 3; fd++) {
        if (fcntl(fd, F_SETFD, FD_CLOEXEC) < 0)
            return error_usage(err, "descriptor %d is not open: spawn needs 3, 4 and 5", fd);
        streams->fds[streams->count++] = fd;
    }
    return 0;
}

static int pass_follow_ups(struct message_reader *input, struct execution *execution,
                           struct error *err)
{
    for (;;) {
        AUTO_POOL struct pool pool = {0};
        json_auto_t *message = NULL;
        int found = message_next(input, &message, err);

        if (found <= 0)
            return found;

        const struct follow_up *follow_up = shape_read(&follow_up_shape, message, &pool, err);
        if (!follow_up)
            return -1;
        execution_tell(execution, *follow_up);
    }
}

/* Returns 1 after a notice, 0 after the outcome, or -1. */
static int print_reply(struct execution *execution, struct error *err)
{
    AUTO_POOL struct pool pool = {0};
    const struct reply *reply = execution_next(execution, &pool);

    if (!reply->notice && execution_check(reply, err) < 0)
        return -1;
    print_value_as_line(reply_write(REQUEST_EXEC, reply));
    return print_flush(err) < 0 ? -1 : reply->notice != NULL;
}

int cli_spawn(const struct invocation *invocation, struct error *err)
{
    __attribute__((cleanup(message_reader_free))) struct message_reader input = {0};
    AUTO_EXECUTION struct execution execution = EXECUTION_CLOSED;
    AUTO_CLOSE_LIST struct fd_list streams = {0};
    const char *name = cli_sandbox(invocation, err);
    const struct command *command = name ? read_command(&input, invocation->pool, err) : NULL;

    if (!command || (!command->detach && take_streams(&streams, err) < 0) ||
        execution_start_on(invocation->caller, &execution.connection, name,
                           &(struct request){REQUEST_EXEC, .command = command}, &streams, err) < 0)
        return -1;
    fd_list_close(&streams);
    while (pass_follow_ups(&input, &execution, err) == 0) {
        struct pollfd fds[] = {{execution.connection.fd, POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
        bool has_reply = connection_has_message(&execution.connection);

        if (!has_reply && poll(fds, ARRAY_SIZE(fds), -1) < 0)
            return error_errno(err, "cannot wait for the command");
        if (has_reply || fds[0].revents) {
            int result = print_reply(&execution, err);

            if (result <= 0)
                return result;
        } else if (!read_more(&input)) {
            return error_set(err, "standard input has ended before the command");
        }
    }
    return -1;
}
