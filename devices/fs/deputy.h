/*
 * Landlock cannot be widened, so the file server cannot reach a directory that is shared after its
 * start. The deputy can: a process that is confined to those
 * directories alone and has nothing of the guest's. It makes each call that Landlock has refused
 * the server, and keeps no state, so the supervisor replaces it whenever those directories change.
 * The server may not send a descriptor, so the supervisor passes on those that a call needs.
 *
 * The linker puts deputy.c between the server and libc, for every call that Landlock governs. So no
 * caller knows of it, and a share that was there from the start pays nothing.
 */
#pragma once

#include "base/error.h"

/* Takes over `socket`, which may be -1, in place of the last. `own_fds` is /proc/self/fd. */
void deputy_connect(int socket, int channel, int own_fds);
/* The deputy's whole life: see proto/devices.h. It ends when the server does. */
int deputy_serve(struct error *err);
