#include "netstack/rate.h"

static double accrued(const struct rate *rate, uint64_t duration)
{
    return (double)rate->bytes_per_second * (double)duration / NS_PER_S;
}

void rate_set(struct rate *rate, uint64_t bytes_per_second, uint64_t now)
{
    *rate = (struct rate){.bytes_per_second = bytes_per_second, .refilled_at = now};
    rate->tokens = accrued(rate, RATE_BURST_NS);
}

bool rate_refill(struct rate *rate, uint64_t now)
{
    if (rate->bytes_per_second == 0 || now - rate->refilled_at < RATE_STEP_NS)
        return false;

    double tokens = rate->tokens + accrued(rate, now - rate->refilled_at);
    double burst = accrued(rate, RATE_BURST_NS) + 1;

    rate->tokens = MIN(tokens, burst);
    rate->refilled_at = now;
    return true;
}

size_t rate_allowance(const struct rate *rate, size_t wanted)
{
    if (rate->bytes_per_second == 0 || rate->tokens >= (double)wanted)
        return wanted;
    return rate->tokens > 0 ? (size_t)rate->tokens : 0;
}

void rate_spend(struct rate *rate, size_t bytes)
{
    if (rate->bytes_per_second)
        rate->tokens -= (double)bytes;
}
