/*
 * Orders that the channel does not take at once are queued, and no report is read until they have
 * gone: a device that does not read cannot make the queue grow.
 */
#include "sandbox/net/orders.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "base/events.h"
#include "base/fd.h"

#define DRAIN_PACKETS_MAX 1024 /* more than the channel holds */

struct queued {
    STAILQ_ENTRY(queued) link;
    int socket;
    size_t size;
    char packet[];
};

static struct event_watch channel;
static STAILQ_HEAD(, queued) queue = STAILQ_HEAD_INITIALIZER(queue);
static void (*handle_report)(const struct net_report *report);

/* False if it must be tried again. Without the device, the sandbox is ending anyway. */
static bool try_send(const void *packet, size_t size, int socket)
{
    if (fd_send(channel.fd, packet, size, &socket, socket >= 0, MSG_DONTWAIT) == 0)
        return true;
    return errno != EAGAIN && errno != ETOOMANYREFS;
}

static void send_queued(void)
{
    for (struct queued *first; (first = STAILQ_FIRST(&queue));) {
        if (!try_send(first->packet, first->size, first->socket))
            return;
        STAILQ_REMOVE_HEAD(&queue, link);
        fd_close(&first->socket);
        free(first);
    }
    if (channel.fd >= 0)
        events_watch(&channel, channel.fd, EPOLLIN);
}

void orders_send(const struct net_order *order, int socket, const void *payload, size_t size)
{
    if (!size && STAILQ_EMPTY(&queue) && try_send(order, sizeof(*order), socket))
        return;

    struct queued *queued = must_alloc(sizeof(*queued) + sizeof(*order) + size);
    queued->socket = socket < 0 ? -1 : fcntl(socket, F_DUPFD_CLOEXEC, 0);
    queued->size = sizeof(*order) + size;
    memcpy(queued->packet, order, sizeof(*order));
    if (size)
        memcpy(queued->packet + sizeof(*order), payload, size);
    STAILQ_INSERT_TAIL(&queue, queued, link);
    send_queued();
    if (!STAILQ_EMPTY(&queue))
        events_watch(&channel, channel.fd, EPOLLOUT);
}

static bool read_packet(void)
{
    struct net_report reports[NET_REPORTS_MAX];
    ssize_t size = fd_receive(channel.fd, reports, sizeof(reports), NULL, MSG_DONTWAIT);

    if (size == 0)
        events_unwatch(&channel);
    for (ssize_t i = 0; i < size / (ssize_t)sizeof(*reports); i++)
        handle_report(&reports[i]);
    return size > 0;
}

static void channel_ready(struct event_watch *watch, unsigned events)
{
    (void)watch;
    (void)events;
    if (STAILQ_EMPTY(&queue))
        read_packet();
    else
        send_queued();
}

void orders_drain(void)
{
    for (int i = 0; i < DRAIN_PACKETS_MAX && read_packet(); i++)
        continue;
}

void orders_open(int fd, void (*reported)(const struct net_report *report))
{
    handle_report = reported;
    channel.ready = channel_ready;
    events_watch(&channel, fd, EPOLLIN);
}

void orders_close(void)
{
    events_unwatch(&channel);
    fd_close(&channel.fd);
    send_queued();
}
