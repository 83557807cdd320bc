/* Borrowing a sandbox that may be stopped, for work that needs its init. */
#pragma once

#include "base/error.h"
#include "cli/cli.h"

/* Starts it for good, and shows what it has to say unless --quiet. */
int wake_aloud(const struct invocation *invocation, const char *name, struct error *err);

/* Returns whether it was stopped, or -1. One that was suspended is left to idle again. */
int wake(const char *name, struct error *err);
/* Stops it again, unless someone else has begun to use it. Passes `result` on, with its error. */
int let_rest(const char *name, bool was_woken, int result, struct error *err);
