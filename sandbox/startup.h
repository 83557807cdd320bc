/* The end of a start: its commands (on-create, on-start, the sandbox's own), and who waits for it.
 */
#pragma once

#include "sandbox/control.h"

/* Answers when the sandbox runs. Until then the client gets "notice" and "output" messages. */
request_handler startup_wait;
/* Takes the first client. If it `owns` the sandbox, that ends with its connection or its process.
 */
void startup_adopt_owner(struct sandbox *sandbox, struct client *client, bool owns);

void startup_notice(const char *text);
/* Output of a command that has no client. */
void startup_log(const char *text, size_t size);

/* Runs the commands in turn. After the last, the sandbox runs. */
void startup_finish(struct sandbox *sandbox);
