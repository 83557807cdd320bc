/* The supervisor's handles to commands in the guest: it relays their streams and their ends. */
#pragma once

#include "proto/link.h"
#include "sandbox/control.h"

request_handler commands_exec, commands_attach;

/* Embed it, and find the rest with container_of. */
struct command_waiter {
    /* Takes the message that a client would get: it has "status", and may have "error". */
    void (*ended)(struct command_waiter *waiter, json_t *outcome);
};

/* Runs what an exec request describes, with no input and its output in the log. */
int commands_run(struct sandbox *sandbox, const json_t *request, struct command_waiter *waiter,
                 struct error *err);

/* Any frame that is about a handle. */
void commands_receive(const struct link_frame *frame);
unsigned commands_count(void);
/* Sends a "notice" to every command's client. */
void commands_notify(const char *text);
