#include "supervisor/control.h"

#include <sys/socket.h>

#include "spec/state.h"
#include "supervisor/requests.h"
#include "supervisor/sandbox.h"
#include "wire/message.h"

#define UNSENT_MAX (2 * MESSAGE_SIZE_MAX) /* a client that reads nothing is dropped */
#define ACCEPT_RETRY_MS 100

struct client {
    LIST_ENTRY(client) entry;
    struct event_watch watch;
    struct message_reader reader;
    struct buffer out;
    struct client_session *session;
    struct call call; /* its latest */
    bool is_postponed;
    enum sandbox_state postponed_in;
    bool was_refitting;
    bool finished; /* it is freed once `out` is sent */
};

/* A client is freed only from its own callback, so a failure here just makes that one run. */
static void flush(struct client *client)
{
    if (buffer_flush(&client->out, client->watch.fd) < 0 || client->out.length > UNSENT_MAX) {
        buffer_free(&client->out);
        shutdown(client->watch.fd, SHUT_RDWR);
    }
    events_watch(&client->watch, client->watch.fd,
                 client->finished ? EPOLLOUT : EPOLLIN | (client->out.length ? EPOLLOUT : 0));
}

void client_hold(struct client *client, struct client_session *session)
{
    client->session = session;
}

void client_send(struct client *client, const struct reply *reply)
{
    json_auto_t *message = reply ? reply_write(client->call.request.kind, reply) : NULL;

    if (message)
        message_format(&client->out, message);
    flush(client);
}

void client_send_error(struct client *client, const struct error *err)
{
    AUTO_POOL struct pool pool = {0};
    struct reply reply = reply_of_error(&pool, err);

    client_send(client, &reply);
}

void client_finish(struct client *client, const struct reply *reply)
{
    client->session = NULL;
    client->finished = true;
    client->is_postponed = false;
    client_send(client, reply);
}

bool client_is_behind(const struct client *client)
{
    return client->out.length;
}

pid_t client_pid(const struct client *client)
{
    struct ucred peer = {0};

    getsockopt(client->watch.fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
    return peer.pid;
}

static void drop(struct client *client)
{
    struct client_session *session = client->session;
    int fd = client->watch.fd; /* closed last: the client may be waiting for `closed` to end */

    LIST_REMOVE(client, entry);
    events_unwatch(&client->watch);
    message_reader_free(&client->reader);
    buffer_free(&client->out);
    pool_free(&client->call.pool);
    free(client);
    if (session)
        session->closed(session);
    close(fd);
}

/* `message` is NULL for the request that was postponed. */
static void serve(struct client *client, const json_t *message)
{
    struct call *call = &client->call;
    struct error err;

    call->reply = (struct reply){0};
    enum call_outcome served =
        message && request_read(&call->request, message, &call->pool, &err) < 0
            ? CALL_FAILED
            : requests_serve(call, &err);
    client->is_postponed = served == CALL_POSTPONED;
    client->postponed_in = call->sandbox->state;
    client->was_refitting = call->sandbox->refit.step;
    if (client->is_postponed)
        return;
    fd_list_close(call->fds);
    if (served == CALL_FAILED) {
        client_send_error(client, &err);
        client_finish(client, NULL);
    } else if (served == CALL_ANSWERED) {
        client_send(client, &call->reply);
    }
    pool_free(&call->pool);
}

/* A command that still waits for its guest can be interrupted as one that runs can. */
static bool takes_follow_ups(const struct client *client)
{
    enum request_kind kind = client->call.request.kind;

    return client->session ||
           (client->is_postponed && (kind == REQUEST_EXEC || kind == REQUEST_ATTACH));
}

static void follow_up(struct client *client, const json_t *message)
{
    AUTO_POOL struct pool pool = {0};
    struct error ignored;
    const struct follow_up *read = shape_read(&follow_up_shape, message, &pool, &ignored);

    if (read && client->is_postponed)
        commands_interrupt_waiting(client, read);
    else if (read && client->session->followed_up)
        client->session->followed_up(client->session, read);
}

static void serve_messages(struct client *client)
{
    while (!client->finished && (!client->is_postponed || takes_follow_ups(client))) {
        json_auto_t *message = NULL;
        struct error err;
        int got = message_next(&client->reader, &message, &err);

        if (got < 0) {
            client_send_error(client, &err);
            shutdown(client->watch.fd, SHUT_RDWR);
        }
        if (got <= 0)
            return;
        if (takes_follow_ups(client))
            follow_up(client, message);
        else
            serve(client, message);
    }
}

static void refuse_for_descriptors(struct client *client)
{
    struct error err;

    error_code(&err, EMFILE, "the sandbox's supervisor cannot take the request");
    client_send_error(client, &err);
    drop(client);
}

static void client_ready(struct event_watch *watch, unsigned events)
{
    struct client *client = container_of(watch, struct client, watch);

    if (events & EPOLLOUT || client->finished)
        flush(client);
    if (!client->finished && events & ~EPOLLOUT) {
        ssize_t got = message_read(&client->reader, watch->fd, MSG_DONTWAIT);

        if (got < 0 && errno == EMSGSIZE) /* its descriptors did not fit in our table */
            return refuse_for_descriptors(client);
        if (got == 0 || (got < 0 && errno != EAGAIN))
            return drop(client);
        serve_messages(client);
    }
    if (client->finished && !client->out.length)
        drop(client);
}

void control_adopt(struct sandbox *sandbox, int socket)
{
    struct client *client = must_alloc(sizeof(*client));

    client->call = (struct call){.sandbox = sandbox, .client = client, .fds = &client->reader.fds};
    client->watch.ready = client_ready;
    LIST_INSERT_HEAD(&sandbox->control.clients, client, entry);
    events_watch(&client->watch, socket, EPOLLIN);
}

bool control_has_clients(const struct sandbox *sandbox)
{
    return !LIST_EMPTY(&sandbox->control.clients);
}

bool control_has_sessions(const struct sandbox *sandbox)
{
    const struct client *client;

    LIST_FOREACH (client, &sandbox->control.clients, entry)
        if (client->session)
            return true;
    return false;
}

void control_serve_postponed(struct sandbox *sandbox)
{
    struct client *client;

    LIST_FOREACH (client, &sandbox->control.clients, entry) {
        if (client->is_postponed && (client->postponed_in != sandbox->state ||
                                     (client->was_refitting && !sandbox->refit.step))) {
            serve(client, NULL);
            serve_messages(client);
        }
    }
}

static void listen_again(struct event_timer *timer)
{
    struct control *control = container_of(timer, struct control, retry);

    events_watch(&control->listener, control->listener.fd, EPOLLIN);
}

/* The directory keeps other users out. */
static void client_came(struct event_watch *watch, unsigned events)
{
    struct sandbox *sandbox = container_of(watch, struct sandbox, control.listener);
    int socket = accept4(watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    (void)events;
    if (socket >= 0) {
        control_adopt(sandbox, socket);
    } else if (errno != EAGAIN) { /* out of descriptors, for now */
        events_unwatch(watch);
        events_start_timer(&sandbox->control.retry, ACCEPT_RETRY_MS);
    }
}

int control_listen(struct sandbox *sandbox, struct error *err)
{
    struct sockaddr_un address = state_socket_address(sandbox->dir);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    unlinkat(sandbox->dir, STATE_SOCKET, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return error_errno(err, "cannot make the control socket");
    sandbox->control.listener.ready = client_came;
    sandbox->control.retry.expired = listen_again;
    events_watch(&sandbox->control.listener, fd_take(&fd), EPOLLIN);
    return 0;
}

void control_close(struct sandbox *sandbox, const struct error *reason)
{
    struct reply last = reply_of_error(&sandbox->pool, reason);
    struct client *client;

    if (sandbox->control.listener.ready)
        unlinkat(sandbox->dir, STATE_SOCKET, 0);
    last.ended = true;
    last.unsynced = sandbox->is_unsynced;
    LIST_FOREACH (client, &sandbox->control.clients, entry)
        if (!client->finished)
            client_finish(client, &last);
}
