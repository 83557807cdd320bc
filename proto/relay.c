/* Both ends of a forwarded connection. On the host, `far` is the guest: its sizes are checked. */
#include "proto/relay.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"

#define HEADER_SIZE sizeof(uint32_t)
#define BACKLOG_MAX (256 * KIB) /* of datagrams on their way to `far` */

static struct relay_allowance unlimited = {INT64_MAX, INT64_MAX};

static size_t room_in(int64_t allowance)
{
    return (size_t)MIN(MAX(allowance, 0), (int64_t)RELAY_FRAME_MAX);
}

void relay_resume(struct relay *relay)
{
    bool reads_near =
        !relay->near_ended && !relay->outgoing.length && room_in(relay->allowance->to_far);
    bool reads_far = !relay->far_ended && !relay->near_full && room_in(relay->allowance->to_near);

    if (relay->near.fd >= 0)
        events_watch(&relay->near, relay->near.fd,
                     (reads_near ? EPOLLIN : 0) | (relay->near_full ? EPOLLOUT : 0));
    events_watch(&relay->far, relay->far.fd,
                 (reads_far ? EPOLLIN : 0) | (relay->outgoing.length ? EPOLLOUT : 0));
}

/* The frame's bytes are already in place, after the room for its header. */
static void commit_frame(struct relay *relay, uint32_t header)
{
    uint32_t size = header == RELAY_END ? 0 : header;

    memcpy(buffer_bytes(&relay->outgoing) + relay->outgoing.length, &header, HEADER_SIZE);
    relay->outgoing.length += HEADER_SIZE + size;
    relay->sent_far += size;
    relay->allowance->to_far -= size;
}

void relay_send(struct relay *relay, const void *datagram, size_t size)
{
    if (relay->outgoing.length > BACKLOG_MAX || !room_in(relay->allowance->to_far))
        return;
    memcpy(buffer_reserve(&relay->outgoing, HEADER_SIZE + size) + HEADER_SIZE, datagram, size);
    commit_frame(relay, (uint32_t)size);
    relay_resume(relay);
}

/* These return false if the connection has failed. */
static bool read_near(struct relay *relay)
{
    size_t room = relay->datagrams ? RELAY_FRAME_MAX : room_in(relay->allowance->to_far);

    if (!room)
        return true;
    char *frame = buffer_reserve(&relay->outgoing, HEADER_SIZE + room);
    ssize_t got = read(relay->near.fd, frame + HEADER_SIZE, room);
    if (got < 0)
        return errno == EAGAIN;
    relay->near_ended = !got && !relay->datagrams;
    commit_frame(relay, relay->near_ended ? RELAY_END : (uint32_t)got);
    return true;
}

static bool read_far(struct relay *relay)
{
    size_t room = room_in(relay->allowance->to_near);

    if (!room)
        return true;
    ssize_t got = read(relay->far.fd, buffer_reserve(&relay->incoming, room), room);
    if (got <= 0)
        return got < 0 && errno == EAGAIN;
    relay->incoming.length += (size_t)got;
    relay->allowance->to_near -= got;
    return true;
}

static ssize_t write_near(struct relay *relay, size_t size)
{
    const char *bytes = buffer_bytes(&relay->incoming);

    if (relay->deliver)
        relay->deliver(relay, bytes, size);
    else if (!relay->datagrams)
        return send(relay->near.fd, bytes, size, MSG_NOSIGNAL);
    else if (send(relay->near.fd, bytes, size, 0) < 0 && errno == ECONNREFUSED)
        return -1;
    return (ssize_t)size;
}

/* Part of a frame is passed on at once, unless it is a datagram. */
static bool deliver_frames(struct relay *relay)
{
    struct buffer *incoming = &relay->incoming;

    for (relay->near_full = false; !relay->far_ended;) {
        if (!relay->frame_left) {
            uint32_t header;

            if (incoming->length < HEADER_SIZE)
                return true;
            memcpy(&header, buffer_bytes(incoming), HEADER_SIZE);
            buffer_drop(incoming, HEADER_SIZE);
            if ((relay->far_ended = header == RELAY_END))
                return !relay->datagrams && shutdown(relay->near.fd, SHUT_WR) == 0;
            if ((relay->frame_left = header) > RELAY_FRAME_MAX)
                return false;
        }
        size_t size = MIN(relay->frame_left, incoming->length);
        if (size < (relay->datagrams ? relay->frame_left : MIN(relay->frame_left, 1)))
            return true;

        ssize_t put = write_near(relay, size);
        if (put < 0)
            return relay->near_full = errno == EAGAIN;
        buffer_drop(incoming, (size_t)put);
        relay->frame_left -= (uint32_t)put;
        relay->sent_near += (size_t)put;
    }
    return true;
}

static void proceed(struct relay *relay, bool healthy)
{
    healthy = healthy && deliver_frames(relay);
    /* If `far` has stopped listening, what it has sent is still read, up to its end. */
    if (relay->outgoing.length && buffer_flush(&relay->outgoing, relay->far.fd) < 0) {
        buffer_drop(&relay->outgoing, relay->outgoing.length);
        relay->near_ended = relay->cut_off = true;
    }
    if (!healthy || (relay->near_ended && relay->far_ended && !relay->outgoing.length))
        relay->ended(relay, healthy && !relay->cut_off);
    else
        relay_resume(relay);
}

static bool is_readable(const struct event_watch *watch, unsigned events)
{
    return watch->wanted & EPOLLIN && events & ~EPOLLOUT;
}

static void near_ready(struct event_watch *watch, unsigned events)
{
    struct relay *relay = container_of(watch, struct relay, near);

    proceed(relay, !is_readable(watch, events) || read_near(relay));
}

static void far_ready(struct event_watch *watch, unsigned events)
{
    struct relay *relay = container_of(watch, struct relay, far);

    proceed(relay, !is_readable(watch, events) || read_far(relay));
}

int relay_read_request(int far, void *request, size_t wanted, size_t *size)
{
    ssize_t got = read(far, (char *)request + *size, wanted - *size);

    if (got <= 0)
        return got < 0 && errno == EAGAIN ? 0 : -1;
    *size += (size_t)got;
    return *size == wanted;
}

void relay_open(struct relay *relay, int near, int far, const struct relay_request *request)
{
    relay->near = (struct event_watch){.ready = near_ready, .fd = near};
    relay->far = (struct event_watch){.ready = far_ready, .fd = far};
    relay->allowance = relay->allowance ?: &unlimited;
    if (!relay->datagrams)
        setsockopt(near, SOL_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (request)
        buffer_append(&relay->outgoing, request, sizeof(*request));
    relay_resume(relay);
}

void relay_refuse(int *socket)
{
    if (*socket >= 0)
        setsockopt(*socket, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    fd_close(socket);
}

void relay_close(struct relay *relay, bool cleanly)
{
    events_unwatch(&relay->near);
    events_unwatch(&relay->far);
    if (!cleanly)
        relay_refuse(&relay->near.fd);
    fd_close(&relay->near.fd);
    fd_close(&relay->far.fd);
    buffer_free(&relay->outgoing);
    buffer_free(&relay->incoming);
}
