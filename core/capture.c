#include "core/capture.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/clock.h"

#define READ_MIN (4 * KIB) /* most commands print little, so room starts small and doubles */
#define READ_MAX (256 * KIB)
#define OUTCOME 3

struct keeper {
    struct captured *output;
    size_t head, tail;
};

/* Closes the gap between the head and the tail, once it is at least `gap` bytes. */
static void omit_middle(struct keeper *keeper, size_t gap)
{
    struct captured *output = keeper->output;
    size_t after_head = output->size - MIN(output->size, keeper->head);
    size_t middle = after_head - MIN(after_head, keeper->tail);

    if (!middle || middle < gap)
        return;
    memmove(output->bytes + keeper->head, output->bytes + keeper->head + middle, keeper->tail);
    output->size -= middle;
    output->omitted += middle;
}

/* One read that does not wait, as recv returns it. */
static ssize_t keep_more(struct keeper *keeper, int fd)
{
    struct captured *output = keeper->output;
    size_t wanted = MIN(MAX(output->size + output->omitted, READ_MIN), READ_MAX);

    omit_middle(keeper, keeper->tail); /* so that moving never costs more than reading did */
    if (output->capacity <= output->size + wanted) {
        output->capacity = output->size + MAX(wanted, output->size / 2) + 1;
        output->bytes = must_realloc(output->bytes, output->capacity);
    }

    ssize_t got = recv(fd, output->bytes + output->size, wanted, MSG_DONTWAIT);
    output->size += (size_t)MAX(got, 0);
    return got;
}

/* Returns whether there is more to send. A command need not read its input. */
static bool feed(int fd, struct capture *capture)
{
    ssize_t put = 0;

    if (capture->input_size)
        put = send(fd, capture->input, capture->input_size, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (put > 0) {
        capture->input = (const char *)capture->input + put;
        capture->input_size -= (size_t)put;
    }
    if (capture->input_size && (put >= 0 || errno == EAGAIN))
        return true;
    shutdown(fd, SHUT_WR);
    return false;
}

/* For poll: -1 if there is no deadline, and 0 once it has passed. */
static int time_left_ms(const struct capture *capture)
{
    if (!capture->deadline)
        return -1;

    uint64_t left = capture->deadline - MIN(clock_ns(), capture->deadline);
    return (int)MIN(howmany(left, NS_PER_MS), INT_MAX);
}

/* The outcome follows the last byte, so the rest is already in `fd`. Without it, `fd` is -1. */
static void finish(struct keeper *keeper, int fd)
{
    struct captured *output = keeper->output;

    while (fd >= 0 && keep_more(keeper, fd) > 0)
        continue;
    omit_middle(keeper, 0);
    output->capacity = output->size + 1;
    output->bytes = must_realloc(output->bytes, output->capacity);
    output->bytes[output->size] = '\0';
}

const struct reply *capture_run(struct capture *capture, struct execution *execution,
                                struct pool *pool, struct error *err)
{
    struct keeper keepers[] = {{&capture->outputs[0], capture->head, capture->tail},
                               {&capture->outputs[1], capture->head, capture->tail}};
    struct pollfd fds[] = {{execution->streams[STDIN_FILENO], POLLOUT, POLLOUT},
                           {execution->streams[STDOUT_FILENO], POLLIN, 0},
                           {execution->streams[STDERR_FILENO], POLLIN, 0},
                           {execution->connection.fd, POLLIN, 0}};
    const struct reply *outcome = NULL;

    for (;;) {
        if (fds[STDIN_FILENO].revents && !feed(fds[STDIN_FILENO].fd, capture))
            fds[STDIN_FILENO].fd = -1;
        for (int i = STDOUT_FILENO; i <= STDERR_FILENO; i++)
            if (fds[i].revents && keep_more(&keepers[i - 1], fds[i].fd) <= 0)
                fds[i].fd = -1;
        if (fds[OUTCOME].revents && (outcome = execution_wait(execution, 0, pool, err)))
            break;
        if (!time_left_ms(capture)) {
            error_code(err, EAGAIN, "the command has not ended yet");
            break;
        }
        if (TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), time_left_ms(capture))) < 0) {
            error_errno(err, "cannot wait for the command");
            return NULL;
        }
    }
    finish(&keepers[0], outcome ? fds[STDOUT_FILENO].fd : -1);
    finish(&keepers[1], outcome ? fds[STDERR_FILENO].fd : -1);
    return outcome;
}

void capture_free(struct capture *capture)
{
    free(capture->outputs[0].bytes);
    free(capture->outputs[1].bytes);
}
