#include "proto/link.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define HEADER_SIZE sizeof(struct link_header)
#define READ_SIZE (2 * LINK_DATA_MAX)
/* More than every window can hold: only a peer that acknowledges what it never read gets here. */
#define UNSENT_MAX (2 * LINK_COMMANDS_MAX * (LINK_WINDOW + LINK_DATA_MAX))

/* A failure is left for the next read to find, so that sending calls nothing back. */
static void flush(struct link *link)
{
    if (buffer_flush(&link->out, link->watch.fd) < 0 || link->out.length > UNSENT_MAX) {
        buffer_free(&link->out);
        shutdown(link->watch.fd, SHUT_RDWR);
    }
    events_watch(&link->watch, link->watch.fd, EPOLLIN | (link->out.length ? EPOLLOUT : 0));
}

static bool receive(struct link *link)
{
    ssize_t got = read(link->watch.fd, buffer_reserve(&link->in, READ_SIZE), READ_SIZE);

    if (got <= 0)
        return got < 0 && errno == EAGAIN;
    link->in.length += (size_t)got;
    while (link->in.length >= HEADER_SIZE) {
        struct link_frame frame = {.payload = buffer_bytes(&link->in) + HEADER_SIZE};

        memcpy(&frame.header, buffer_bytes(&link->in), HEADER_SIZE);
        if (frame.header.length > link->frame_max)
            return false;
        if (link->in.length - HEADER_SIZE < frame.header.length)
            break;
        buffer_drop(&link->in, HEADER_SIZE + frame.header.length);
        link->received(link, &frame);
    }
    return true;
}

static void link_ready(struct event_watch *watch, unsigned events)
{
    struct link *link = container_of(watch, struct link, watch);

    if (events & EPOLLOUT)
        flush(link);
    if (events & ~EPOLLOUT && !receive(link)) {
        link_close(link);
        link->lost(link);
    }
}

void link_open(struct link *link, int socket)
{
    link->is_open = true;
    link->watch.ready = link_ready;
    events_watch(&link->watch, socket, EPOLLIN);
}

void link_close(struct link *link)
{
    if (!link->is_open)
        return;
    link->is_open = false;
    events_unwatch(&link->watch);
    close(link->watch.fd);
    buffer_drop(&link->in, link->in.length);
    buffer_free(&link->out);
}

void link_send(struct link *link, struct link_header header, const void *payload)
{
    if (!link->is_open)
        return;
    buffer_append(&link->out, &header, HEADER_SIZE);
    buffer_append(&link->out, payload, header.length);
    flush(link);
}

ssize_t link_send_from(struct link *link, struct link_header header, int fd)
{
    char *frame = buffer_reserve(&link->out, HEADER_SIZE + header.length);
    ssize_t got = read(fd, frame + HEADER_SIZE, header.length);

    if (got > 0 && link->is_open) {
        header.length = (uint32_t)got;
        memcpy(frame, &header, HEADER_SIZE);
        link->out.length += HEADER_SIZE + header.length;
        flush(link);
    }
    return got;
}

bool link_payload(const struct link_frame *frame, void *value, size_t size)
{
    if (frame->header.length == size)
        memcpy(value, frame->payload, size);
    return frame->header.length == size;
}

void link_sink_close(struct link_sink *sink)
{
    if (!sink->is_open)
        return;
    sink->is_open = false;
    events_unwatch(&sink->watch);
    close(sink->watch.fd);
    buffer_free(&sink->held);
}

static void after_write(struct link_sink *sink, ssize_t put)
{
    struct link_header header = {.detail = sink->stream, .handle = sink->handle};

    if (put < 0) {
        header.kind = LINK_CLOSE;
        link_send(sink->link, header, NULL);
        return link_sink_close(sink);
    }
    sink->taken += (uint32_t)put;
    if (sink->taken >= LINK_WINDOW / 4) {
        header.kind = LINK_ACK;
        header.length = sizeof(sink->taken);
        link_send(sink->link, header, &sink->taken);
        sink->taken = 0;
    }
    events_watch(&sink->watch, sink->watch.fd, sink->held.length ? EPOLLOUT : 0);
    if (sink->ending && !sink->held.length)
        link_sink_close(sink);
}

/* A terminal that has hung up stays full for good, and reports that for good. */
static void sink_ready(struct event_watch *watch, unsigned events)
{
    struct link_sink *sink = container_of(watch, struct link_sink, watch);

    after_write(sink, events & EPOLLHUP ? -1 : buffer_flush(&sink->held, watch->fd));
    if (sink->ending && !sink->is_open && sink->drained)
        sink->drained(sink);
}

void link_sink_open(struct link_sink *sink, int fd)
{
    sink->watch = (struct event_watch){.ready = sink_ready, .fd = fd};
    sink->is_open = true;
    sink->ending = false;
    sink->taken = 0;
}

bool link_sink_write(struct link_sink *sink, const void *bytes, size_t size)
{
    if (!sink->is_open)
        return true;
    if (sink->held.length + size > LINK_WINDOW)
        return false;

    ssize_t put = sink->held.length ? 0 : write(sink->watch.fd, bytes, size);
    if (put < 0 && errno == EAGAIN)
        put = 0;
    if (put >= 0)
        buffer_append(&sink->held, (const char *)bytes + put, size - (size_t)put);
    after_write(sink, put);
    return true;
}

void link_sink_end(struct link_sink *sink)
{
    sink->ending = true;
    if (!sink->held.length)
        link_sink_close(sink);
}
