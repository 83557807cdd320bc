#include "devices/net/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/fd.h"
#include "devices/net/socket.h"

#define ORDERS_PER_TURN 64
#define PACKET_SIZE (sizeof(struct net_order) + NET_PAYLOAD_MAX)
#define BATCH_SIZE (NET_REPORTS_MAX * sizeof(struct net_report))
/* An orderly end can wait for the next report, which saves the supervisor a wake-up. */
#define CLOSE_DELAY_NS (20 * NS_PER_MS)

static void orders_came(struct loop_watch *watch, unsigned events)
{
    (void)events;
    container_of(watch, struct net_channel, orders_watch)->has_orders = true;
}

/* Watched only while it is needed, since each packet that the supervisor reads would wake us. */
static void room_came(struct loop_watch *watch, unsigned events)
{
    (void)events;
    container_of(watch, struct net_channel, room_watch)->blocked = false;
    loop_unwatch(watch);
}

void net_channel_begin(struct net_channel *channel, struct loop *loop)
{
    channel->reports_due = LOOP_NO_DEADLINE;
    channel->orders_watch.ready = orders_came;
    channel->room_watch.ready = room_came;
    loop_watch(loop, &channel->orders_watch, channel->fd, POLLIN);
}

static bool take_order(struct net_channel *channel, struct netstack *stack, uint64_t now)
{
    struct net_order *order = channel->packet;
    AUTO_CLOSE_LIST struct fd_list received = {0};
    ssize_t size = fd_receive(channel->fd, order, PACKET_SIZE, &received, MSG_DONTWAIT);

    /* The order has come, but there was no room for its socket in our descriptor table. */
    if (size < 0 && errno == EMSGSIZE)
        size = sizeof(*order);
    if (size < (ssize_t)sizeof(*order))
        return size > 0;
    if (order->kind == NET_CONNECTED && received.count == 1) {
        struct loop *loop = channel->orders_watch.loop;

        netstack_connect(stack, order,
                         net_socket_open(loop, stack, order->id, fd_take(received.fds)), now);
        return true;
    }
    if (order->kind == NET_CONNECTED)
        order->kind = NET_DROP;
    netstack_order(stack, order, order + 1, size - sizeof(*order), now);
    return true;
}

bool net_channel_take_orders(struct net_channel *channel, struct netstack *stack, uint64_t now)
{
    if (channel->has_orders && !channel->packet)
        channel->packet = must_realloc(NULL, PACKET_SIZE);
    for (unsigned i = 0; i < ORDERS_PER_TURN && channel->has_orders; i++)
        channel->has_orders = take_order(channel, stack, now);
    return channel->has_orders;
}

void net_channel_report(struct net_channel *channel, const struct net_report *report, uint64_t now)
{
    buffer_append(&channel->reports, report, sizeof(*report));

    bool can_wait = report->kind == NET_CLOSE && report->close.ending == NET_ENDED &&
                    channel->reports.length < BATCH_SIZE;

    channel->reports_due = MIN(channel->reports_due, now + (can_wait ? CLOSE_DELAY_NS : 0));
}

uint64_t net_channel_flush(struct net_channel *channel, uint64_t now)
{
    struct buffer *reports = &channel->reports;

    if (channel->blocked)
        return LOOP_NO_DEADLINE;
    if (now < channel->reports_due)
        return channel->reports_due;
    while (reports->length) {
        size_t size = MIN(reports->length, BATCH_SIZE);

        /* After any other failure the supervisor has gone, and this process is about to end. */
        if (fd_send(channel->fd, buffer_bytes(reports), size, NULL, 0, MSG_DONTWAIT) < 0 &&
            errno == EAGAIN) {
            channel->blocked = true;
            loop_watch(channel->orders_watch.loop, &channel->room_watch, channel->fd, POLLOUT);
            return LOOP_NO_DEADLINE;
        }
        buffer_drop(reports, size);
    }
    if (reports->capacity > 2 * BATCH_SIZE)
        buffer_free(reports);
    channel->reports_due = LOOP_NO_DEADLINE;
    return LOOP_NO_DEADLINE;
}
