#include "netstack/timer.h"

static void put(struct timers *timers, unsigned place, struct timer *timer)
{
    timers->heap[place] = timer;
    timer->place = place;
}

/* Fills the hole at `place` with `timer`, moving the hole up or down until the order holds. */
static void settle(struct timers *timers, unsigned place, struct timer *timer)
{
    struct timer **heap = timers->heap;

    for (; place > 1 && heap[place / 2]->deadline > timer->deadline; place /= 2)
        put(timers, place, heap[place / 2]);
    for (unsigned child; (child = 2 * place) <= timers->count; place = child) {
        if (child < timers->count && heap[child + 1]->deadline < heap[child]->deadline)
            child++;
        if (heap[child]->deadline >= timer->deadline)
            break;
        put(timers, place, heap[child]);
    }
    put(timers, place, timer);
}

void timer_set(struct timers *timers, struct timer *timer, uint64_t deadline)
{
    if (!timer_is_set(timer)) {
        timer->place = ++timers->count;
        if (timers->count >= timers->capacity) {
            timers->capacity = 2 * timers->count + 16;
            timers->heap = must_realloc(timers->heap, timers->capacity * sizeof(struct timer *));
        }
    }
    timer->deadline = deadline;
    settle(timers, timer->place, timer);
}

void timer_cancel(struct timers *timers, struct timer *timer)
{
    if (!timer_is_set(timer))
        return;

    struct timer *last = timers->heap[timers->count--];

    if (last != timer)
        settle(timers, timer->place, last);
    timer->place = 0;
}

uint64_t timers_next(const struct timers *timers)
{
    return timers->count ? timers->heap[1]->deadline : UINT64_MAX;
}

struct timer *timers_take_due(struct timers *timers, uint64_t now)
{
    if (timers->count == 0 || timers_next(timers) > now)
        return NULL;

    struct timer *timer = timers->heap[1];

    timer_cancel(timers, timer);
    return timer;
}

void timers_destroy(struct timers *timers)
{
    free(timers->heap);
}
