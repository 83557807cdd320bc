/* Deadlines in a binary heap. There is no tick: an idle stack has no timer and is never woken. */
#pragma once

#include "base/util.h"

struct netstack;

struct timer {
    void (*expire)(struct netstack *stack, struct timer *timer);
    uint64_t deadline;
    unsigned place; /* in the heap, from 1; 0 while it is not set */
};

struct timers {
    struct timer **heap;
    unsigned count, capacity;
};

static inline bool timer_is_set(const struct timer *timer)
{
    return timer->place != 0;
}

void timer_set(struct timers *timers, struct timer *timer, uint64_t deadline);
void timer_cancel(struct timers *timers, struct timer *timer);

/* The earliest deadline, or UINT64_MAX. */
uint64_t timers_next(const struct timers *timers);
/* Cancels and returns the earliest timer, if it is due. */
struct timer *timers_take_due(struct timers *timers, uint64_t now);
void timers_destroy(struct timers *timers);
