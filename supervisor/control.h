/*
 * The control socket: JSON Lines on a Unix stream, reachable by the user alone. A connection opens
 * with a request, which supervisor/requests.c routes to a handler. Most are answered at once.
 */
#pragma once

#include "base/fd.h"
#include "supervisor/net/names.h"
#include "wire/requests.h"

struct client;
struct sandbox;

struct control {
    LIST_HEAD(, client) clients;
    struct event_watch listener;
    struct event_timer retry;
};

/* One request in hand. */
struct call {
    struct sandbox *sandbox;
    struct client *client;
    struct pool pool; /* of the request and the reply. It ends with the handler */
    struct request request;
    struct fd_list *fds; /* those that are not taken get closed */
    struct reply reply;
};

enum call_outcome {
    CALL_FAILED = -1,
    CALL_ANSWERED,  /* `reply` is the answer, or after client_hold the first of many */
    CALL_HELD,      /* the handler answers later, or the sandbox's end does */
    CALL_POSTPONED, /* it is served anew, with its descriptors, once the sandbox's state is another
                     */
};
typedef enum call_outcome request_handler(struct call *call, struct error *err);

/* Embed it, and find the rest with container_of. */
struct client_session {
    /* Optional. */
    void (*followed_up)(struct client_session *session, const struct follow_up *follow_up);
    /* The client has gone, and must not be used again. */
    void (*closed)(struct client_session *session);
};

/* Keeps the connection, for later answers and messages. */
void client_hold(struct client *client, struct client_session *session);
/* These never wait, and never call `closed` from within. */
void client_send(struct client *client, const struct reply *reply);
void client_send_error(struct client *client, const struct error *err);
/* Sends the last reply, if not NULL, and lets go of the client: `closed` is not called. */
void client_finish(struct client *client, const struct reply *reply);
/* Whether the client has yet to take something that was sent. */
bool client_is_behind(const struct client *client);
/* The process that connected, or 0. */
pid_t client_pid(const struct client *client);

int control_listen(struct sandbox *sandbox, struct error *err);
/* Serves a non-blocking socket that is already connected. */
void control_adopt(struct sandbox *sandbox, int socket);
bool control_has_clients(const struct sandbox *sandbox);
/* Whether any client is held. */
bool control_has_sessions(const struct sandbox *sandbox);
/* For the requests that got CALL_POSTPONED. The loop calls it after every turn. */
void control_serve_postponed(struct sandbox *sandbox);
/* Lets no new client find a sandbox that is ending, and gives the others the reason. */
void control_close(struct sandbox *sandbox, const struct error *reason);
