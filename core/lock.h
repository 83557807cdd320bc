/* Taking turns at slow work that several terminals may ask for at once. */
#pragma once

#include "base/error.h"
#include "core/caller.h"

/* Locks NAME.lock in `dir`, until the result is closed. A wait is announced as for another `work`.
 */
int lock_take(struct caller *caller, int dir, const char *name, const char *work,
              struct error *err);
