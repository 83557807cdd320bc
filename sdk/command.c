#include "sdk/command.h"

#include <sys/socket.h>

#include "proto/status.h"

static int make_streams(struct command *command, struct fd_list *theirs, struct error *err)
{
    for (int i = 0; i < 3; i++) {
        int ends[2];

        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
            return error_errno(err, "cannot make the command's streams");
        command->streams[i] = ends[0];
        theirs->fds[theirs->count++] = ends[1];
    }
    return 0;
}

int command_start(struct command *command, const char *sandbox, json_t *request, struct error *err)
{
    AUTO_CLOSE_LIST struct fd_list theirs = {0};
    json_auto_t *held = request;

    *command = COMMAND_CLOSED;
    if (connection_open(&command->connection, sandbox, err) == 0 &&
        (json_get_flag(held, "detach") || make_streams(command, &theirs, err) == 0) &&
        connection_send(&command->connection, json_incref(held), theirs.fds, theirs.count, err) ==
            0)
        return 0;
    command_close(command);
    return -1;
}

void command_close(struct command *command)
{
    connection_close(&command->connection);
    for (int i = 0; i < 3; i++)
        fd_close(&command->streams[i]);
}

/* A failure shows in the command's outcome. */
static void tell(struct command *command, json_t *message)
{
    struct error ignored;

    connection_send(&command->connection, message, NULL, 0, &ignored);
}

void command_signal(struct command *command, int signal)
{
    tell(command, json_pack("{si}", "signal", signal));
}

void command_kill(struct command *command)
{
    tell(command, json_pack("{sb}", "kill", true));
}

void command_resize(struct command *command, unsigned rows, unsigned columns)
{
    tell(command, json_pack("{s{sisi}}", "terminal", "rows", rows, "columns", columns));
}

json_t *command_next(struct command *command)
{
    struct error err;
    json_t *outcome = connection_receive(&command->connection, &err);

    if (!outcome)
        outcome =
            json_pack("{sosb}", "error", json_from_bytes(err.text), "ended", err.code == ESRCH);
    if (!json_object_get(outcome, "status") && !json_object_get(outcome, "notice"))
        json_object_set_new(outcome, "status", json_integer(STATUS_OUR_FAILURE));
    return outcome;
}

json_t *command_wait_within(struct command *command, int timeout_ms, struct error *err)
{
    while (connection_await(&command->connection, timeout_ms, err) == 0) {
        json_t *message = command_next(command);

        if (!json_object_get(message, "notice"))
            return message;
        json_decref(message);
    }
    return NULL;
}

json_t *command_wait(struct command *command)
{
    struct error never;

    return command_wait_within(command, -1, &never);
}

json_t *command_request(const json_t *options, const char *const *argv)
{
    static const char *const copied[] = {"user",   "workdir",    "timeout",
                                         "detach", "entrypoint", "quiet"};
    json_t *request = json_pack("{ss s[] s[]}", "request", "exec", "argv", "env");

    for (; *argv; argv++)
        json_append_at(request, "argv", json_from_bytes(*argv));
    for (size_t i = 0; i < ARRAY_SIZE(copied); i++)
        json_object_set(request, copied[i], json_object_get(options, copied[i]));
    json_array_extend(json_object_get(request, "env"), json_object_get(options, "env"));
    return request;
}

json_t *command_for_tool(const char *const *argv)
{
    json_t *request = command_request(NULL, argv);

    json_object_set_new(request, "tool", json_true());
    return request;
}
