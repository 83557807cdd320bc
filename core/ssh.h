/*
 * Reaching a sandbox with OpenSSH, through no port: ssh runs our command, which runs the guest's
 * sshd on its standard streams. The control socket has decided who may, so the user's key is a
 * formality and the guest's proves nothing. The entry lends the guest none of the user's own.
 */
#pragma once

#include "core/caller.h"
#include "spec/spec.h"

/* The lines for ssh_config(5). */
const char *ssh_entry(struct pool *pool, const char *sandbox, struct error *err);
/* Starts the sandbox if need be, and fills the command that serves one connection. */
int ssh_prepare(struct caller *caller, const char *sandbox, struct command *command,
                struct error *err);
