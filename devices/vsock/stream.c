#include "devices/vsock/stream.h"

#include <poll.h>
#include <sys/socket.h>

#include <linux/vm_sockets.h>

#include "proto/vsock.h"

#define SHUT_BOTH (VIRTIO_VSOCK_SHUTDOWN_RCV | VIRTIO_VSOCK_SHUTDOWN_SEND)

void stream_reset(struct stream *stream)
{
    stream->state = STREAM_RESET;
    stream->owed = BIT(VIRTIO_VSOCK_OP_RST);
}

static void shut_host(struct stream *stream, uint32_t directions)
{
    if (stream->state == STREAM_OPEN && directions & ~stream->host_shut)
        stream->owed |= BIT(VIRTIO_VSOCK_OP_SHUTDOWN);
    stream->host_shut |= directions;
}

/* Returns how much of it is dealt with: all of it, if the host no longer reads. */
static size_t write_to_host(struct stream *stream, const struct iovec *buffers, unsigned count,
                            size_t size)
{
    ssize_t put = writev(stream->fd, buffers, (int)count);

    if (put < 0 && errno == EAGAIN)
        return 0;
    if (put < 0) {
        shut_host(stream, VIRTIO_VSOCK_SHUTDOWN_RCV);
        return size;
    }
    /* A guest may keep less in flight than we allow, but not less than its own buffer holds. */
    stream->forwarded += (uint32_t)put;
    if (stream->state == STREAM_OPEN &&
        stream->forwarded - stream->announced >= MIN(STREAM_CREDIT, stream->guest_buffer) / 4)
        stream->owed |= BIT(VIRTIO_VSOCK_OP_CREDIT_UPDATE);
    return (size_t)put;
}

static void flush(struct stream *stream)
{
    struct iovec held = {buffer_bytes(&stream->backlog), stream->backlog.length};

    if (held.iov_len)
        buffer_drop(&stream->backlog, write_to_host(stream, &held, 1, held.iov_len));
    if (stream->backlog.length)
        return;
    buffer_free(&stream->backlog);
    if (stream->guest_shut & VIRTIO_VSOCK_SHUTDOWN_SEND)
        shutdown(stream->fd, SHUT_WR);
}

static void receive_data(struct stream *stream, uint32_t length, struct cursor *payload)
{
    if (length > payload->left || length > STREAM_CREDIT - stream->backlog.length ||
        stream->guest_shut & VIRTIO_VSOCK_SHUTDOWN_SEND)
        return stream_reset(stream);
    cursor_limit(payload, length);
    if (length && !stream->backlog.length)
        cursor_skip(payload, write_to_host(stream, payload->iov, payload->count, length));

    size_t rest = payload->left;
    if (rest)
        cursor_read(payload, buffer_extend(&stream->backlog, rest), rest);
}

static void receive_shutdown(struct stream *stream, uint32_t flags)
{
    stream->guest_shut |= flags & SHUT_BOTH;
    if (flags & VIRTIO_VSOCK_SHUTDOWN_RCV)
        shutdown(stream->fd, SHUT_RD);
    flush(stream);
    if (stream->guest_shut == SHUT_BOTH) /* a clean close is answered with a reset: 5.10.6.5 */
        stream_reset(stream);
}

void stream_receive(struct stream *stream, const struct virtio_vsock_hdr *header,
                    struct cursor *payload)
{
    stream->guest_buffer = header->buf_alloc;
    stream->guest_forwarded = header->fwd_cnt;
    if (header->op != VIRTIO_VSOCK_OP_RST && header->type != VIRTIO_VSOCK_TYPE_STREAM)
        return stream_reset(stream); /* 5.10.6.4.2 */
    if (header->op == VIRTIO_VSOCK_OP_RST) {
        stream->state = STREAM_RESET;
        stream->owed = 0;
    } else if (stream->state == STREAM_DIALED && header->op == VIRTIO_VSOCK_OP_RESPONSE) {
        stream->state = STREAM_OPEN;
    } else if (stream->state == STREAM_OPEN && header->op == VIRTIO_VSOCK_OP_RW) {
        receive_data(stream, header->len, payload);
    } else if (stream->state == STREAM_OPEN && header->op == VIRTIO_VSOCK_OP_SHUTDOWN) {
        receive_shutdown(stream, header->flags);
    } else if (stream->state == STREAM_OPEN && header->op == VIRTIO_VSOCK_OP_CREDIT_REQUEST) {
        stream->owed |= BIT(VIRTIO_VSOCK_OP_CREDIT_UPDATE);
    } else if (header->op != VIRTIO_VSOCK_OP_CREDIT_UPDATE) {
        stream_reset(stream);
    }
}

void stream_polled(struct stream *stream, unsigned events)
{
    stream->readable |= (events & (POLLIN | POLLHUP | POLLERR)) != 0;
    stream->hung_up |= (events & POLLHUP) != 0;
    if (stream->backlog.length)
        flush(stream);
    if (stream->hung_up && stream->host_shut & VIRTIO_VSOCK_SHUTDOWN_SEND)
        shut_host(stream, SHUT_BOTH);
}

size_t stream_sendable(const struct stream *stream)
{
    uint32_t in_flight = stream->sent - stream->guest_forwarded;

    if (stream->state != STREAM_OPEN || !stream->readable || in_flight >= stream->guest_buffer ||
        stream->host_shut & VIRTIO_VSOCK_SHUTDOWN_SEND ||
        stream->guest_shut & VIRTIO_VSOCK_SHUTDOWN_RCV)
        return 0;
    return stream->guest_buffer - in_flight;
}

size_t stream_read(struct stream *stream, const struct iovec *buffers, unsigned count)
{
    ssize_t got = readv(stream->fd, buffers, (int)count);

    if (got > 0)
        return (size_t)got;
    if (got < 0 && errno == EAGAIN)
        stream->readable = false;
    else
        shut_host(stream, stream->hung_up ? SHUT_BOTH : VIRTIO_VSOCK_SHUTDOWN_SEND);
    return 0;
}

static struct virtio_vsock_hdr header_for(struct stream *stream, uint16_t op)
{
    stream->announced = stream->forwarded;
    stream->owed &= ~(BIT(op) | BIT(VIRTIO_VSOCK_OP_CREDIT_UPDATE));
    return (struct virtio_vsock_hdr){
        .src_cid = VMADDR_CID_HOST,
        .dst_cid = VSOCK_GUEST_CID,
        .src_port = stream->host_port,
        .dst_port = stream->guest_port,
        .type = VIRTIO_VSOCK_TYPE_STREAM,
        .op = op,
        .flags = op == VIRTIO_VSOCK_OP_SHUTDOWN ? stream->host_shut : 0,
        .buf_alloc = STREAM_CREDIT,
        .fwd_cnt = stream->forwarded,
    };
}

/* The operations are numbered in the order in which they may be sent. */
struct virtio_vsock_hdr stream_control_header(struct stream *stream)
{
    return header_for(stream, (uint16_t)__builtin_ctz(stream->owed));
}

struct virtio_vsock_hdr stream_data_header(struct stream *stream, uint32_t length)
{
    struct virtio_vsock_hdr header = header_for(stream, VIRTIO_VSOCK_OP_RW);

    header.len = length;
    stream->sent += length;
    return header;
}
