/* Guessing which word was meant, for a "did you mean". */
#pragma once

#include "base/pool.h"

/* The nearest of `words` that is at most a slip or two away from `typed`, or NULL. */
const char *typos_guess(const char *typed, struct texts words);
