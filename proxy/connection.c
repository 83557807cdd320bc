/*
 * TLS from the guest ends here, and begins again towards the server. Anything else (ssh, plain
 * HTTP) is copied as it is, so a secret never travels in the clear. Responses are not parsed: each
 * byte goes on as it comes.
 */
#include "proxy/connection.h"

#include <openssl/err.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/log.h"
#include "proxy/requests.h"
#include "proxy/tls.h"

#define CHUNK (16 * KIB) /* a TLS record */

enum outcome {
    MOVED,
    BLOCKED,
    ENDED,
    FAILED
};

struct side {
    struct pollfd poll; /* what it waits for */
    SSL *tls;           /* or NULL */
    struct buffer unsent;
    bool ended; /* it will send no more */
    bool told;  /* that the other side has ended */
};

struct connection {
    struct side guest, server;
    struct requests requests;
    char *unreachable; /* the refusal for every request, if the server could not be verified */
    bool verified, refused;
};

static enum outcome outcome_of(struct side *side, ssize_t result, short event)
{
    int reason = side->tls ? SSL_get_error(side->tls, (int)result) : SSL_ERROR_SYSCALL;

    if (result > 0)
        return MOVED;
    if (reason == SSL_ERROR_WANT_READ || reason == SSL_ERROR_WANT_WRITE)
        event = reason == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
    else if (side->tls ? reason == SSL_ERROR_ZERO_RETURN : !result)
        return ENDED;
    else if (side->tls || errno != EAGAIN)
        return FAILED;
    side->poll.events = (short)(side->poll.events | event);
    return BLOCKED;
}

static enum outcome send_unsent(struct side *side)
{
    const char *bytes = buffer_bytes(&side->unsent);
    size_t size = MIN(side->unsent.length, CHUNK);
    ssize_t put =
        side->tls ? SSL_write(side->tls, bytes, (int)size) : write(side->poll.fd, bytes, size);

    if (put > 0)
        buffer_drop(&side->unsent, (size_t)put);
    enum outcome outcome = outcome_of(side, put, POLLOUT);
    return outcome == ENDED ? FAILED : outcome;
}

static enum outcome send_end(struct side *side)
{
    if (side->tls && SSL_is_init_finished(side->tls) && SSL_shutdown(side->tls) < 0)
        return outcome_of(side, -1, POLLOUT);
    shutdown(side->poll.fd, SHUT_WR);
    side->told = true;
    return MOVED;
}

static enum outcome receive(struct connection *connection, struct side *from, struct side *to)
{
    char bytes[CHUNK];
    ssize_t got = from->tls ? SSL_read(from->tls, bytes, CHUNK) : read(from->poll.fd, bytes, CHUNK);
    enum outcome outcome = outcome_of(from, got, POLLIN);

    if (outcome == MOVED && from->tls && from == &connection->guest)
        requests_take(&connection->requests, bytes, (size_t)got);
    else if (outcome == MOVED)
        buffer_append(&to->unsent, bytes, (size_t)got);
    from->ended = outcome == ENDED;
    return outcome;
}

/* From here on the server is left alone, and the guest is read only so that it can read. */
static void leave_server(struct connection *connection)
{
    connection->server.ended = connection->server.told = true;
    buffer_drop(&connection->server.unsent, connection->server.unsent.length);
}

/*
 * A server may fail after it has sent a whole response. The guest gets that, and then an end with
 * no closing alert, from which it can tell whether something is missing.
 */
static void server_failed(struct connection *connection)
{
    SSL *tls = connection->server.tls;

    if (tls && !connection->verified) {
        connection->unreachable = must_format("502 No TLS with %s: %s",
                                              connection->requests.server->host, tls_failure(tls));
        log_limited("%s", connection->unreachable + strlen("502 "));
    } else if (connection->guest.tls) {
        SSL_set_quiet_shutdown(connection->guest.tls, 1);
    }
    leave_server(connection);
}

static void refuse_if_due(struct connection *connection)
{
    const char *refusal = connection->requests.refusal ?: connection->unreachable;

    if (!refusal || connection->refused || !connection->requests.any_seen)
        return;
    AUTO_FREE char *body = must_format("agentvm-kvm: %s\n", refusal + strlen("502 "));
    AUTO_FREE char *response =
        must_format("HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\nConnection: "
                    "close\r\n\r\n%s",
                    refusal, strlen(body), body);

    buffer_append(&connection->guest.unsent, response, strlen(response));
    connection->refused = true;
    leave_server(connection);
}

static enum outcome step_to_server(struct connection *connection)
{
    struct side *guest = &connection->guest, *server = &connection->server;

    if (server->told)
        buffer_drop(&server->unsent, server->unsent.length);
    if (!server->unsent.length && !guest->ended)
        return receive(connection, guest, server);
    if (server->told)
        return BLOCKED;

    enum outcome outcome = server->unsent.length ? send_unsent(server) : send_end(server);
    if (outcome != FAILED)
        return outcome;
    if (server->tls && !connection->verified)
        server_failed(connection);
    server->told = true; /* it has stopped reading, but may have said why */
    return MOVED;
}

static enum outcome step_to_guest(struct connection *connection)
{
    struct side *guest = &connection->guest, *server = &connection->server;

    refuse_if_due(connection);
    if (guest->unsent.length)
        return send_unsent(guest);
    if (!server->ended) {
        enum outcome outcome = receive(connection, server, guest);

        if (outcome == FAILED)
            server_failed(connection);
        return outcome == FAILED ? MOVED : outcome;
    }
    bool refusal_to_come = connection->unreachable && !connection->refused && !guest->ended;
    return guest->told || refusal_to_come ? BLOCKED : send_end(guest);
}

/* False if the guest has gone. A side that waits for nothing is watched for that alone. */
static bool await(const struct connection *connection)
{
    struct pollfd fds[] = {connection->guest.poll, connection->server.poll};

    if (!fds[1].events)
        fds[1].fd = -1;
    if (!fds[0].events && connection->guest.told)
        fds[0].fd = -1;
    poll(fds, ARRAY_SIZE(fds), -1);
    return fds[0].events || !fds[0].revents;
}

static void relay(struct connection *connection)
{
    struct side *guest = &connection->guest, *server = &connection->server;

    while (!guest->told || !server->told || !guest->ended) {
        enum outcome outcomes[2];

        guest->poll.events = server->poll.events = 0;
        for (int i = 0; i < 2; i++) {
            ERR_clear_error();
            connection->verified |= server->tls && SSL_is_init_finished(server->tls);
            if ((outcomes[i] = (i ? step_to_guest : step_to_server)(connection)) == FAILED)
                return;
        }
        if (outcomes[0] == BLOCKED && outcomes[1] == BLOCKED && !await(connection))
            return;
    }
}

/* In TLS the client speaks first, and begins with a handshake record. */
static bool guest_begins_tls(int guest, int server)
{
    struct pollfd fds[] = {{.fd = guest, .events = POLLIN}, {.fd = server, .events = POLLIN}};
    unsigned char first = 0;

    TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), -1));
    recv(guest, &first, 1, MSG_PEEK);
    return first == SSL3_RT_HANDSHAKE;
}

void connection_serve(const struct proxy_connection *server, int guest_socket, int server_socket)
{
    struct connection connection = {.guest.poll.fd = guest_socket, .server.poll.fd = server_socket};

    requests_open(&connection.requests, server, &connection.server.unsent);
    if (!guest_begins_tls(guest_socket, server_socket) ||
        ((connection.guest.tls = tls_for_guest(guest_socket, server->host)) &&
         (connection.server.tls = tls_for_server(server_socket, server->host))))
        relay(&connection);
    shutdown(server_socket, SHUT_RDWR); /* the supervisor has a duplicate */
    SSL_free(connection.guest.tls);
    SSL_free(connection.server.tls);
    buffer_free(&connection.guest.unsent);
    buffer_free(&connection.server.unsent);
    requests_close(&connection.requests);
    free(connection.unreachable);
}
