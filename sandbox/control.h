/*
 * The control socket: JSON Lines on a Unix stream, reachable by the user alone. A connection opens
 * with a request, which sandbox/requests.c routes to a handler. Most are answered at once.
 */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/fd.h"

struct client;
struct sandbox;

struct request {
    struct sandbox *sandbox;
    struct client *client;
    json_t *arguments;   /* the whole message */
    struct fd_list *fds; /* those that are not taken get closed */
};

/* Returns the answer, an object, or NULL with `err`. After client_hold, it is the first of many. */
typedef json_t *request_handler(struct request *request, struct error *err);
/* For a handler that has called client_hold, and will answer later. */
#define REQUEST_PENDING json_null()

/* The request is served anew, with its descriptors, once the sandbox's state is another. */
#define REQUEST_LATER json_false()

/* Embed it, and find the rest with container_of. */
struct client_session {
    /* Optional. A further message has come. */
    void (*message)(struct client_session *session, json_t *message);
    /* The client has gone, and must not be used again. */
    void (*closed)(struct client_session *session);
};

/* Keeps the connection, for later answers and messages. */
void client_hold(struct client *client, struct client_session *session);
/* Takes the reference. Never waits, and never calls `closed` from within. */
void client_send(struct client *client, json_t *message);
/* Sends the last message, if not NULL, and lets go of the client: `closed` is not called. */
void client_finish(struct client *client, json_t *message);
/* Whether the client has yet to take something that was sent. */
bool client_is_behind(const struct client *client);
/* The message that says that a request failed. */
json_t *control_error(const struct error *err);

int control_listen(struct sandbox *sandbox, struct error *err);
/* Serves a non-blocking socket that is already connected. */
struct client *control_adopt(struct sandbox *sandbox, int socket);
bool control_has_clients(void);
/* Whether any client is held. */
bool control_has_sessions(void);
/* For the requests that got REQUEST_LATER. The loop calls it after every turn. */
void control_serve_postponed(void);
/* Lets no new client find a sandbox that is ending, and gives the others the reason. */
void control_close(struct sandbox *sandbox, const struct error *reason);
