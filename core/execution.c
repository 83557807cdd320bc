#include "core/execution.h"

#include <sys/socket.h>

#include "base/clock.h"
#include "core/launch.h"
#include "core/review/review.h"
#include "proto/status.h"

static int make_streams(struct execution *execution, struct fd_list *theirs, struct error *err)
{
    for (int i = 0; i < 3; i++) {
        int ends[2];

        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
            return error_errno(err, "cannot make the command's streams");
        execution->streams[i] = ends[0];
        theirs->fds[theirs->count++] = ends[1];
    }
    return 0;
}

int execution_start_on(struct caller *caller, struct connection *connection, const char *sandbox,
                       const struct request *request, const struct fd_list *streams,
                       struct error *err)
{
    if (request->kind == REQUEST_EXEC && !request->command->tool)
        review_prepare_run(caller->pool, sandbox);
    if (launch_if_suspended(caller, sandbox, err) < 0 ||
        connection_open(connection, sandbox, err) < 0)
        return -1;
    return connection_request(connection, request, streams, err);
}

int execution_start(struct caller *caller, struct execution *execution, const char *sandbox,
                    enum request_kind kind, const struct command *command, struct error *err)
{
    AUTO_CLOSE_LIST struct fd_list theirs = {0};

    *execution = EXECUTION_CLOSED;
    if (!command->detach && make_streams(execution, &theirs, err) < 0)
        return -1;
    return execution_start_on(caller, &execution->connection, sandbox,
                              &(struct request){kind, .command = command}, &theirs, err);
}

void execution_close(struct execution *execution)
{
    connection_close(&execution->connection);
    for (int i = 0; i < 3; i++)
        fd_close(&execution->streams[i]);
    pool_free(&execution->latest);
}

void execution_tell(struct execution *execution, struct follow_up follow_up)
{
    connection_follow_up(&execution->connection, &follow_up, &(struct error){0});
}

static const struct reply *receive(struct execution *execution, struct pool *pool)
{
    static const struct outcome failed = {.status = STATUS_OUR_FAILURE};
    struct error err;
    struct reply *reply = connection_receive(&execution->connection, pool, &err);

    if (!reply) {
        reply = POOL_COPY(pool, reply_of_error(pool, &err));
        reply->ended = err.code == ESRCH;
    }
    if (reply->error && (!reply->outcome || !reply->outcome->status))
        reply->outcome = &failed;
    return reply;
}

const struct reply *execution_next(struct execution *execution, struct pool *pool)
{
    pool_free(&execution->latest);

    const struct reply *reply = receive(execution, &execution->latest);
    if (!reply->notice && !reply->stopped)
        pool_absorb(pool, &execution->latest);
    return reply;
}

/* A guest can cause notices without end, so they do not put the deadline off. */
const struct reply *execution_wait(struct execution *execution, int timeout_ms, struct pool *pool,
                                   struct error *err)
{
    uint64_t began = clock_ns();

    for (int left_ms = timeout_ms; connection_await(&execution->connection, left_ms, err) == 0;) {
        const struct reply *reply = execution_next(execution, pool);
        uint64_t passed_ms = (clock_ns() - began) / NS_PER_MS;

        if (!reply->notice)
            return reply;
        if (timeout_ms > 0)
            left_ms = timeout_ms - (int)MIN(passed_ms, (uint64_t)timeout_ms);
    }
    return NULL;
}

int execution_check(const struct reply *outcome, struct error *err)
{
    bool is_ours = outcome->error && outcome->outcome->status == STATUS_OUR_FAILURE;

    return is_ours ? reply_to_error(outcome, err) : 0;
}

struct command command_of(const struct options *options, struct texts argv)
{
    return (struct command){.argv = argv,
                            .env = options->spec.env,
                            .user = options->spec.user,
                            .workdir = options->spec.workdir,
                            .timeout = options->timeout,
                            .detach = options->detach,
                            .entrypoint = options->spec.entrypoint};
}
