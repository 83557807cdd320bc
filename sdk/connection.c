#include "sdk/connection.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "proto/record.h"

#define PIECE (32 * KIB) /* a stream takes this much whole, once there is room */

static int not_running(struct error *err)
{
    err->code = ESRCH;
    return -1;
}

int connection_open_at(struct connection *connection, int dir, const char *name, struct error *err)
{
    struct sockaddr_un address = record_socket_address(dir);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    *connection = CONNECTION_CLOSED;
    if (fd >= 0 &&
        TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof(address))) == 0) {
        connection->fd = fd_take(&fd);
        return 0;
    }
    if (errno != ENOENT && errno != ECONNREFUSED)
        return error_errno(err, "cannot reach the sandbox %s", name);
    error_set(err, "the sandbox %s is %s: `agentvm-kvm start %s` starts it", name,
              record_has_memory(dir) ? "suspended" : "not running", name);
    return not_running(err);
}

int connection_open(struct connection *connection, const char *name, struct error *err)
{
    AUTO_CLOSE int dir = record_open_dir(name, err);

    *connection = CONNECTION_CLOSED;
    return dir < 0 ? -1 : connection_open_at(connection, dir, name, err);
}

void connection_close(struct connection *connection)
{
    fd_close(&connection->fd);
    message_reader_free(&connection->reader);
}

int connection_send(struct connection *connection, json_t *message, const int *fds, unsigned count,
                    struct error *err)
{
    struct buffer line = {0};
    int result = 0;

    if (!message)
        return error_set(err, "a name or a value is not valid UTF-8");
    if (json_object_get(message, "request"))
        json_object_set_new(message, "version", json_integer(MESSAGE_VERSION));
    message_format(&line, message);
    json_decref(message);
    if (line.length > MESSAGE_SIZE_MAX)
        result = error_set(err, "the request is over the limit of %d MiB",
                           (int)(MESSAGE_SIZE_MAX / MIB));
    for (size_t size; result == 0 && line.length; buffer_drop(&line, size), count = 0) {
        size = MIN(line.length, PIECE);
        /* If the supervisor has gone, its last words are still there to be received. */
        if (fd_send(connection->fd, buffer_bytes(&line), size, fds, count, 0) < 0 &&
            errno != EPIPE && errno != ECONNRESET)
            result = error_errno(err, "cannot send to the sandbox");
    }
    buffer_free(&line);
    return result;
}

json_t *connection_receive(struct connection *connection, struct error *err)
{
    json_t *message = NULL;

    while (message_next(&connection->reader, &message, err) == 0) {
        ssize_t got = message_read(&connection->reader, connection->fd, 0);

        if (got < 0) {
            error_errno(err, "cannot hear from the sandbox");
            break;
        }
        if (got == 0) {
            error_set(err, "the sandbox's supervisor has ended");
            not_running(err);
            break;
        }
    }
    return message;
}

int connection_await(struct connection *connection, int timeout_ms, struct error *err)
{
    uint64_t deadline = clock_ns() + (uint64_t)timeout_ms * NS_PER_MS;
    struct buffer *in = &connection->reader.in;

    while (!connection_has_message(connection) && in->length <= MESSAGE_SIZE_MAX) {
        uint64_t left = deadline - MIN(clock_ns(), deadline);
        int ready = poll(&(struct pollfd){.fd = connection->fd, .events = POLLIN}, 1,
                         timeout_ms < 0 ? -1 : (int)howmany(left, NS_PER_MS));

        if (ready == 0)
            return error_code(err, EAGAIN, "the sandbox has nothing to tell yet");
        if (ready < 0 && errno == EINTR)
            continue;

        char *room = buffer_reserve(in, PIECE);
        ssize_t size = recv(connection->fd, room, PIECE, MSG_PEEK | MSG_DONTWAIT);
        const char *end = size > 0 ? memchr(room, '\n', (size_t)size) : NULL;
        if (size <= 0 || (size = read(connection->fd, room, end ? end + 1 - room : size)) <= 0)
            break; /* connection_receive will say why */
        in->length += (size_t)size;
    }
    return 0;
}

json_t *connection_answer(struct connection *connection, struct error *err)
{
    json_t *message = connection_receive(connection, err);

    if (!json_get_text(message, "error"))
        return message;
    error_set(err, "%s", json_get_text(message, "error"));
    if (json_get_flag(message, "ended"))
        not_running(err);
    json_decref(message);
    return NULL;
}

bool connection_has_message(const struct connection *connection)
{
    const struct buffer *in = &connection->reader.in;

    return in->length && memchr(buffer_bytes(in), '\n', in->length);
}

json_t *connection_call(const char *name, json_t *request, struct error *err)
{
    AUTO_DISCONNECT struct connection connection = CONNECTION_CLOSED;
    json_auto_t *held = request;

    if (connection_open(&connection, name, err) < 0 ||
        connection_send(&connection, json_incref(held), NULL, 0, err) < 0)
        return NULL;
    return connection_answer(&connection, err);
}
