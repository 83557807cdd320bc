/* The first request of a supervisor's life: it makes or opens a sandbox's parts, and boots it. */
#pragma once

#include "supervisor/sandbox.h"

request_handler launch;
/*
 * Finishes the launch of a spare, which ends if it cannot serve. The first answer, an empty one,
 * says that it can. Until then nothing has run, so the client may still turn to another.
 */
request_handler launch_claim;

/* Starts the machine of a sandbox that has suspended itself. A failure ends the supervisor. */
void launch_wake(struct sandbox *sandbox);
