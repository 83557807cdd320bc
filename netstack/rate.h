/* The rate limit of one direction: a token bucket that all flows share. */
#pragma once

#include "base/clock.h"
#include "base/util.h"

#define RATE_STEP_NS (10 * NS_PER_MS)
#define RATE_BURST_NS (100 * NS_PER_MS) /* how much unused time can be saved up */

struct rate {
    uint64_t bytes_per_second; /* 0: no limit */
    uint64_t refilled_at;
    double tokens; /* a datagram cannot be split, so it may leave a debt */
};

void rate_set(struct rate *rate, uint64_t bytes_per_second, uint64_t now);
/* Adds what has accrued, if a step has passed, and says whether it has. */
bool rate_refill(struct rate *rate, uint64_t now);

/* How many of `wanted` bytes may pass now. */
size_t rate_allowance(const struct rate *rate, size_t wanted);
void rate_spend(struct rate *rate, size_t bytes);
