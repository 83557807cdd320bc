/* A client's connection to a sandbox's supervisor: see docs/protocol.md. These calls wait. */
#pragma once

#include "proto/message.h"

struct connection {
    int fd;
    struct message_reader reader;
};
#define CONNECTION_CLOSED ((struct connection){.fd = -1})

/* Fails with the code ESRCH if the sandbox is not running, and ENOENT if there is none. */
int connection_open(struct connection *connection, const char *name, struct error *err);
int connection_open_at(struct connection *connection, int dir, const char *name, struct error *err);
void connection_close(struct connection *connection);
#define AUTO_DISCONNECT __attribute__((cleanup(connection_close)))

/* Takes the reference to `message`. A request gets the protocol's version added. */
int connection_send(struct connection *connection, json_t *message, const int *fds, unsigned count,
                    struct error *err);
/* The next message, whatever it is. Fails with the code ESRCH if the supervisor has gone. */
json_t *connection_receive(struct connection *connection, struct error *err);
/* The same, but a message that reports an error becomes that error. */
json_t *connection_answer(struct connection *connection, struct error *err);
/*
 * Returns once connection_receive would not wait, or fails with the code EAGAIN after `timeout_ms`
 * unless that is negative. It reads no further than one message, so the descriptor can be polled.
 */
int connection_await(struct connection *connection, int timeout_ms, struct error *err);
/* Whether a message can be received though the descriptor is not readable. */
bool connection_has_message(const struct connection *connection);

/* One request to the sandbox `name`, and its answer. Takes the reference to `request`. */
json_t *connection_call(const char *name, json_t *request, struct error *err);
