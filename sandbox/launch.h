/* The first request of a supervisor's life: it makes or opens a sandbox's parts, and boots it. */
#pragma once

#include "sandbox/control.h"

/* Takes "record", and "boot" unless it is only to be made. The directory and its lock come along.
 */
request_handler launch;

/* Starts the machine of a sandbox that has suspended itself. A failure ends the supervisor. */
void launch_wake(struct sandbox *sandbox);
