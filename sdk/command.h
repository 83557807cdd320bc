/* A command in a running sandbox, as its client holds it. Closing it ends the command, or detaches.
 */
#pragma once

#include "sdk/connection.h"

struct command {
    struct connection connection;
    int streams[3]; /* sockets: write the first and close it, and read the others to their end */
};

/* Takes the reference to `request`, an exec or attach request of docs/protocol.md. */
int command_start(struct command *command, const char *sandbox, json_t *request, struct error *err);
void command_close(struct command *command);
#define COMMAND_CLOSED ((struct command){CONNECTION_CLOSED, {-1, -1, -1}})
#define AUTO_COMMAND __attribute__((cleanup(command_close)))

void command_signal(struct command *command, int signal);
/* Ends it and its descendants. */
void command_kill(struct command *command);
void command_resize(struct command *command, unsigned rows, unsigned columns);

/*
 * Waits for the message that ends a command, which comes only as its output is read. There is
 * always a "status". Where that is ours and not the command's, "error" or "timed-out" says why.
 */
json_t *command_wait(struct command *command);
/* The same, but after `timeout_ms` of silence, unless that is negative, it fails with EAGAIN. */
json_t *command_wait_within(struct command *command, int timeout_ms, struct error *err);
/* The same as command_wait, but it also returns a message that has only a "notice" for the user. */
json_t *command_next(struct command *command);

/* The request that runs `argv`, which ends with NULL, as the `options` of a command say. */
json_t *command_request(const json_t *options, const char *const *argv);
/* The request that runs one of init's tools: `argv` ends with NULL. */
json_t *command_for_tool(const char *const *argv);
