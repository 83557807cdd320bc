/* The one loop of a program with one thread: level-triggered descriptors, and timers. */
#pragma once

#include <sys/epoll.h>
#include <sys/queue.h>

#include "base/util.h"

/* Embed these zeroed, set the callback, and find the rest with container_of. */
struct event_watch {
    void (*ready)(struct event_watch *watch, unsigned events);
    int fd;
    unsigned wanted;
};

struct event_timer {
    void (*expired)(struct event_timer *timer);
    uint64_t deadline; /* of clock_ns; 0 while it is not running */
    TAILQ_ENTRY(event_timer) queue;
};

/*
 * Sets what `watch` waits for on `fd`, and costs nothing if that is unchanged. With no events, not
 * even a hang-up is reported, and the descriptor may be closed and the watch freed.
 */
void events_watch(struct event_watch *watch, int fd, unsigned events);
void events_unwatch(struct event_watch *watch);

/* Starts or restarts a timer that expires once. */
void events_start_timer(struct event_timer *timer, uint64_t milliseconds);
void events_stop_timer(struct event_timer *timer);

/* Waits for something to happen, and runs the callbacks. */
void events_turn(void);
