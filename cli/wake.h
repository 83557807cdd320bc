/* Borrowing a sandbox that may be stopped, for work that needs its init. */
#pragma once

#include "base/error.h"

/* Returns whether it had to be started, or -1. */
int wake(const char *name, struct error *err);
/* Stops it again, unless someone else has begun to use it. Passes `result` on, with its error. */
int let_rest(const char *name, bool was_woken, int result, struct error *err);
