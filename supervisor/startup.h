/* The end of a start: on-create, on-start and the main command, and who waits for them. */
#pragma once

#include "supervisor/commands.h"

struct sandbox;

struct startup {
    LIST_HEAD(, waiting_client) waiting;
    struct LIST_OF(const struct step) steps;
    size_t steps_done;
    struct command_waiter step;
    struct event_watch owner_process;
};

/* Answers when the sandbox runs. Until then the client gets notices, and the steps' output. */
request_handler startup_wait;
/*
 * Takes the first client, or a spare's claimer. If it `owns` the sandbox, that ends with its
 * connection or its process.
 */
void startup_adopt_owner(struct sandbox *sandbox, struct client *client, bool owns);

/* Tells those who wait that it is ready. */
void startup_answer_waiters(struct sandbox *sandbox);
/* Sends it to those who wait. */
void startup_tell(struct sandbox *sandbox, const struct reply *reply);
/* Output of a command that has no client. */
void startup_log(struct sandbox *sandbox, const char *text, size_t size);

/* Runs the steps in turn. After the last, the sandbox runs. */
void startup_finish(struct sandbox *sandbox);
