/* Joins a command in the guest to this process's standard streams, terminal and signals. */
#pragma once

#include "base/error.h"
#include "proto/json.h"

/* The exec request for `argv` under those options: with a terminal, if that is called for. */
json_t *session_request(const json_t *options, char **argv);
json_t *session_attach_request(void);

/* Takes the reference to `request`. Returns the exit status, or -1. Once in a process's life. */
int session_run(const char *sandbox, bool is_kept, json_t *request, struct error *err);
/* Whether that left the command running. */
bool session_was_detached(void);
