#include "base/events.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"

static TAILQ_HEAD(timer_queue, event_timer) timers = TAILQ_HEAD_INITIALIZER(timers);
static struct epoll_event batch[64];
static int batch_size;

static int epoll_fd(void)
{
    static int fd = -1;

    if (fd < 0)
        fd = epoll_create1(EPOLL_CLOEXEC);
    return fd;
}

void events_watch(struct event_watch *watch, int fd, unsigned events)
{
    struct epoll_event event = {.events = events, .data.ptr = watch};
    int operation = !events ? EPOLL_CTL_DEL : watch->wanted ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;

    watch->fd = fd;
    if (events == watch->wanted)
        return;
    watch->wanted = events;
    if (epoll_ctl(epoll_fd(), operation, fd, &event) < 0) {
        log_line("cannot watch a descriptor: %s", strerror(errno));
        abort();
    }
    for (int i = 0; i < batch_size && !events; i++)
        if (batch[i].data.ptr == watch)
            batch[i].data.ptr = NULL;
}

void events_unwatch(struct event_watch *watch)
{
    events_watch(watch, watch->fd, 0);
}

void events_stop_timer(struct event_timer *timer)
{
    if (timer->deadline)
        TAILQ_REMOVE(&timers, timer, queue);
    timer->deadline = 0;
}

/* The search starts from the latest: many timers of one length then cost nothing to add. */
void events_start_timer(struct event_timer *timer, uint64_t milliseconds)
{
    events_stop_timer(timer);
    timer->deadline = clock_ns() + milliseconds * NS_PER_MS;

    struct event_timer *before = TAILQ_LAST(&timers, timer_queue);
    while (before && before->deadline > timer->deadline)
        before = TAILQ_PREV(before, timer_queue, queue);
    if (before)
        TAILQ_INSERT_AFTER(&timers, before, timer, queue);
    else
        TAILQ_INSERT_HEAD(&timers, timer, queue);
}

static int milliseconds_to_wait(void)
{
    const struct event_timer *first = TAILQ_FIRST(&timers);
    uint64_t now = clock_ns();

    if (!first)
        return -1;
    if (first->deadline <= now)
        return 0;
    return (int)MIN(howmany(first->deadline - now, NS_PER_MS), INT_MAX);
}

void events_turn(void)
{
    batch_size = epoll_wait(epoll_fd(), batch, ARRAY_SIZE(batch), milliseconds_to_wait());
    for (int i = 0; i < batch_size; i++) {
        struct event_watch *watch = batch[i].data.ptr;

        if (watch)
            watch->ready(watch, batch[i].events);
    }
    batch_size = 0;

    uint64_t now = clock_ns();
    for (struct event_timer *timer; (timer = TAILQ_FIRST(&timers)) && timer->deadline <= now;) {
        events_stop_timer(timer);
        timer->expired(timer);
    }
}
