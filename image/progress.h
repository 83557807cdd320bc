/* A progress bar on standard error, drawn only when that is a terminal. */
#pragma once

#include "base/clock.h"
#include "base/util.h"

#define PROGRESS_REDRAW_NS (100 * NS_PER_MS)

/* Switches off the bar and the notes. */
void progress_silence(void);
/* One line that stays, on a terminal or not. */
void progress_note(const char *format, ...) PRINTF_LIKE(1);
/* Cheap to call often. */
void progress_show(const char *label, uint64_t done, uint64_t total);
void progress_clear(void);
