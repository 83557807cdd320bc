/* What the last `diff` saw, so that `apply` writes nothing that the guest has changed since. */
#pragma once

#include "core/review/changes.h"

/* Call it before the changes are read: one within the same tick of the clock would look the same.
 */
void shown_await_tick(const struct changes *changes);
/* The chosen changes have been listed, or `with_lines` printed. */
int shown_record(const struct changes *changes, bool with_lines, struct error *err);
/* Sets the objections of the chosen changes. */
int shown_check(struct changes *changes, struct error *err);
void shown_forget(const struct changes *changes);
