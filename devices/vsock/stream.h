/*
 * One vsock connection (virtio 1.2, 5.10.6), relayed to a Unix socket. Each direction has its own
 * credit and closes by itself. The guest is not trusted to keep to its credit.
 */
#pragma once

#include <linux/virtio_vsock.h>
#include <sys/queue.h>

#include "base/buffer.h"
#include "devices/loop.h"
#include "virtio/cursor.h"

#define STREAM_CREDIT (256 * KIB) /* what we hold for a host that does not read */

enum stream_state {
    STREAM_ASKED,  /* the guest connects, and the supervisor has not answered */
    STREAM_DIALED, /* the host connects, and the guest has not answered */
    STREAM_OPEN,
    STREAM_RESET, /* the guest's side is gone. The backlog may still be going to the host */
};

struct stream {
    struct loop_watch watch;
    struct vsock *vsock;
    LIST_ENTRY(stream) in_bucket;
    TAILQ_ENTRY(stream) in_line;
    bool is_in_line;

    uint32_t id, host_port, guest_port;
    enum stream_state state;
    int fd;
    unsigned owed;                  /* control packets to send: BIT(VIRTIO_VSOCK_OP_...) */
    uint32_t host_shut, guest_shut; /* VIRTIO_VSOCK_SHUTDOWN_... */
    bool readable, hung_up;         /* the socket */
    uint32_t sent, guest_forwarded, guest_buffer; /* to the guest */
    uint32_t forwarded, announced;                /* from the guest */
    struct buffer backlog;
};

/* A packet from the guest. */
void stream_receive(struct stream *stream, const struct virtio_vsock_hdr *header,
                    struct cursor *payload);
/* The socket has new poll events. */
void stream_polled(struct stream *stream, unsigned events);
void stream_reset(struct stream *stream);

/* How many bytes may go to the guest now, and reading them. Returns how many came, or 0. */
size_t stream_sendable(const struct stream *stream);
size_t stream_read(struct stream *stream, const struct iovec *buffers, unsigned count);

/* The header of the next control packet, which must be owed, or of `length` bytes of data. */
struct virtio_vsock_hdr stream_control_header(struct stream *stream);
struct virtio_vsock_hdr stream_data_header(struct stream *stream, uint32_t length);

static inline bool stream_is_over(const struct stream *stream)
{
    return stream->state == STREAM_RESET && !stream->owed && !stream->backlog.length;
}
