/* Release 0.1 kept the changes of review mode in an overlay, with its upper layer on our disk. */
#pragma once

#include "base/error.h"

/*
 * Makes those changes again in `share`, which holds them back, and then removes them from the disk.
 * `created_ns` is when the sandbox was made. Where there are none, it does nothing.
 */
int format_1_replay(const char *share, uint64_t created_ns, struct error *err);
