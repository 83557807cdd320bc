/*
 * virtio-vsock (virtio 1.2, 5.10): the table of streams, the queues, and the channel on which the
 * supervisor hands out sockets. Streams with something for the guest take turns.
 */
#include <poll.h>
#include <sys/socket.h>

#include <linux/vm_sockets.h>

#include "base/fd.h"
#include "devices/device.h"
#include "devices/vsock/stream.h"
#include "proto/vsock.h"

#define BUCKETS 128
#define BATCH 16                          /* Linux offers 4 KiB buffers: one read fills this many */
#define DIALING_PORTS (UINT32_C(1) << 30) /* the host's own ports lie above this */
#define HEADER_SIZE sizeof(struct virtio_vsock_hdr)

enum {
    TO_GUEST,
    FROM_GUEST,
    EVENTS,
    QUEUES
};

struct packet {
    struct cursor header;
    struct iovec header_storage[HEADER_SIZE];
    struct virtq_request chain;
};

struct vsock {
    struct device device;
    struct virtio_vsock_config config;
    int channel;
    struct loop_watch orders;
    uint32_t last_id;
    bool owes_reset; /* the guest is restored, and still believes in its old streams */
    unsigned stream_count;
    LIST_HEAD(bucket, stream) buckets[BUCKETS];
    TAILQ_HEAD(, stream) line;
    struct packet packets[BATCH];
};

static struct bucket *bucket_of(struct vsock *vsock, uint32_t host_port, uint32_t guest_port)
{
    return &vsock->buckets[(host_port + guest_port) % BUCKETS];
}

static void watch_ended(struct loop_watch *watch)
{
    free(container_of(watch, struct stream, watch));
}

static void leave_line(struct stream *stream)
{
    if (stream->is_in_line)
        TAILQ_REMOVE(&stream->vsock->line, stream, in_line);
    stream->is_in_line = false;
}

static void destroy(struct stream *stream)
{
    leave_line(stream);
    LIST_REMOVE(stream, in_bucket);
    stream->vsock->stream_count--;
    buffer_free(&stream->backlog);
    if (stream->fd < 0)
        return free(stream);
    loop_unwatch(&stream->watch);
    fd_close(&stream->fd);
}

/* Follows every change to a stream, and may free it. */
static void settle(struct stream *stream)
{
    if (stream_is_over(stream))
        return destroy(stream);
    leave_line(stream);
    stream->is_in_line = stream->owed || stream_sendable(stream);
    if (stream->is_in_line)
        TAILQ_INSERT_TAIL(&stream->vsock->line, stream, in_line);
}

static void socket_polled(struct loop_watch *watch, unsigned events)
{
    struct stream *stream = container_of(watch, struct stream, watch);

    stream_polled(stream, events);
    settle(stream);
}

static struct stream *create(struct vsock *vsock, uint32_t host_port, uint32_t guest_port)
{
    struct stream *stream = must_alloc(sizeof(*stream));

    *stream = (struct stream){
        .watch = {.ready = socket_polled, .ended = watch_ended},
        .vsock = vsock,
        .id = ++vsock->last_id,
        .host_port = host_port,
        .guest_port = guest_port,
        .fd = -1,
    };
    LIST_INSERT_HEAD(bucket_of(vsock, host_port, guest_port), stream, in_bucket);
    vsock->stream_count++;
    return stream;
}

static void give_socket(struct stream *stream, int fd, enum stream_state state, unsigned op)
{
    stream->fd = fd;
    stream->state = state;
    stream->owed = BIT(op);
    loop_watch(&stream->vsock->device.loop, &stream->watch, fd, POLLIN | POLLOUT);
}

static struct stream *find_asked(struct vsock *vsock, uint32_t id)
{
    struct stream *stream;

    for (unsigned i = 0; i < BUCKETS; i++)
        LIST_FOREACH (stream, &vsock->buckets[i], in_bucket)
            if (stream->id == id && stream->state == STREAM_ASKED)
                return stream;
    return NULL;
}

static void obey(struct vsock *vsock, const struct vsock_message *order, struct fd_list *sockets)
{
    struct stream *stream = NULL;

    if (order->kind == VSOCK_DIAL && sockets->count &&
        vsock->stream_count < VSOCK_CONNECTIONS_MAX) {
        stream = create(vsock, DIALING_PORTS | vsock->last_id % DIALING_PORTS, order->port);
        give_socket(stream, fd_take(&sockets->fds[0]), STREAM_DIALED, VIRTIO_VSOCK_OP_REQUEST);
    } else if (order->kind == VSOCK_ANSWER && (stream = find_asked(vsock, order->id))) {
        if (sockets->count)
            give_socket(stream, fd_take(&sockets->fds[0]), STREAM_OPEN, VIRTIO_VSOCK_OP_RESPONSE);
        else
            stream_reset(stream);
    }
    if (stream)
        settle(stream);
}

static void orders_came(struct loop_watch *watch, unsigned events)
{
    struct vsock *vsock = container_of(watch, struct vsock, orders);

    (void)events;
    for (;;) {
        AUTO_CLOSE_LIST struct fd_list sockets;
        struct vsock_message order;
        ssize_t size = fd_receive(vsock->channel, &order, sizeof(order), &sockets, MSG_DONTWAIT);

        if (size == sizeof(order))
            obey(vsock, &order, &sockets);
        else if (size == 0 || (size < 0 && errno != EMSGSIZE))
            return;
    }
}

/* A packet for no stream opens one, or else gets a reset from one that exists only for that. */
static void receive_stray(struct vsock *vsock, const struct virtio_vsock_hdr *header)
{
    if (header->op == VIRTIO_VSOCK_OP_RST || vsock->stream_count >= 2 * VSOCK_CONNECTIONS_MAX)
        return;

    struct stream *stream = create(vsock, header->dst_port, header->src_port);
    struct vsock_message question = {VSOCK_ASK, stream->id, header->dst_port};
    stream->guest_buffer = header->buf_alloc;
    if (header->op != VIRTIO_VSOCK_OP_REQUEST || header->type != VIRTIO_VSOCK_TYPE_STREAM ||
        vsock->stream_count > VSOCK_CONNECTIONS_MAX ||
        fd_send(vsock->channel, &question, sizeof(question), NULL, 0, MSG_DONTWAIT) < 0)
        stream_reset(stream);
    settle(stream);
}

static void receive(struct vsock *vsock, struct cursor *packet)
{
    struct virtio_vsock_hdr header;
    struct stream *stream;

    if (!cursor_read(packet, &header, sizeof(header)) || header.src_cid != VSOCK_GUEST_CID ||
        header.dst_cid != VMADDR_CID_HOST)
        return;
    LIST_FOREACH (stream, bucket_of(vsock, header.dst_port, header.src_port), in_bucket) {
        if (stream->host_port == header.dst_port && stream->guest_port == header.src_port) {
            stream_receive(stream, &header, packet);
            return settle(stream);
        }
    }
    receive_stray(vsock, &header);
}

static void vsock_kick(struct device *device, unsigned index)
{
    struct vsock *vsock = container_of(device, struct vsock, device);
    struct virtq *queue = device_queue(device, index);
    struct virtq_request *chain = &vsock->packets[0].chain;

    while (index == FROM_GUEST && virtq_pop(queue, chain)) {
        receive(vsock, &chain->readable);
        virtq_push(queue, chain->head, 0);
    }
}

static bool take_packet(struct virtq *queue, struct packet *packet)
{
    if (!virtq_pop(queue, &packet->chain))
        return false;
    if (cursor_split(&packet->chain.writable, HEADER_SIZE, &packet->header,
                     packet->header_storage) &&
        packet->chain.writable.left)
        return true;
    virtq_unpop(queue, 1);
    virtq_break(queue, "a buffer has no room for a packet");
    return false;
}

static void give_packet(struct virtq *queue, struct packet *packet, struct virtio_vsock_hdr header)
{
    cursor_write(&packet->header, &header, sizeof(header));
    virtq_push(queue, packet->chain.head, sizeof(header) + header.len);
}

/* One read, straight into as many packets as it fills. The first is already taken. */
static void send_data(struct vsock *vsock, struct virtq *queue, struct stream *stream)
{
    struct iovec buffers[VIRTQ_SEGMENTS_MAX];
    size_t credit = stream_sendable(stream);
    unsigned buffer_count = 0, taken = 0, used = 0;

    do {
        struct cursor *room = &vsock->packets[taken++].chain.writable;

        cursor_limit(room, credit);
        credit -= room->left;
        for (unsigned i = 0; i < room->count && buffer_count < ARRAY_SIZE(buffers); i++)
            buffers[buffer_count++] = room->iov[i];
    } while (credit && taken < BATCH && take_packet(queue, &vsock->packets[taken]));

    for (size_t got = stream_read(stream, buffers, buffer_count); got; used++) {
        uint32_t length = (uint32_t)MIN(got, vsock->packets[used].chain.writable.left);

        give_packet(queue, &vsock->packets[used], stream_data_header(stream, length));
        got -= length;
    }
    virtq_unpop(queue, taken - used);
}

/* 5.10.6.7. It goes before any packet, or it could end a stream that is new. */
static void send_reset_event(struct vsock *vsock)
{
    struct virtq *queue = device_queue(&vsock->device, EVENTS);
    struct virtq_request *chain = &vsock->packets[0].chain;
    const struct virtio_vsock_event event = {VIRTIO_VSOCK_EVENT_TRANSPORT_RESET};

    if (!virtq_pop(queue, chain))
        return;
    virtq_push(queue, chain->head,
               cursor_write(&chain->writable, &event, sizeof(event)) ? sizeof(event) : 0);
    vsock->owes_reset = false;
}

static int vsock_load(struct device *device, struct buffer *state, struct error *err)
{
    (void)state, (void)err;
    container_of(device, struct vsock, device)->owes_reset = true;
    return 0;
}

static uint64_t vsock_turn(struct device *device)
{
    struct vsock *vsock = container_of(device, struct vsock, device);
    struct virtq *queue = device_queue(device, TO_GUEST);
    struct stream *stream;

    if (vsock->owes_reset)
        send_reset_event(vsock);
    while (!vsock->owes_reset && (stream = TAILQ_FIRST(&vsock->line)) &&
           take_packet(queue, &vsock->packets[0])) {
        if (stream->owed)
            give_packet(queue, &vsock->packets[0], stream_control_header(stream));
        else
            send_data(vsock, queue, stream);
        settle(stream);
    }
    return LOOP_NO_DEADLINE;
}

static void vsock_stop(struct device *device, unsigned index)
{
    struct vsock *vsock = container_of(device, struct vsock, device);

    (void)index;
    for (unsigned i = 0; i < BUCKETS && !device->backend.frozen; i++) {
        for (struct stream *stream = LIST_FIRST(&vsock->buckets[i]), *next; stream; stream = next) {
            next = LIST_NEXT(stream, in_bucket);
            destroy(stream);
        }
    }
}

static void vsock_begin(struct device *device)
{
    struct vsock *vsock = container_of(device, struct vsock, device);

    loop_watch(&device->loop, &vsock->orders, vsock->channel, POLLIN);
}

static struct device *vsock_create(const struct devices_attach *attach, int fd,
                                   struct confine_grants *grants, struct error *err)
{
    struct vsock *vsock = must_alloc(sizeof(*vsock));

    (void)attach, (void)grants, (void)err;
    vsock->channel = fd;
    vsock->orders.ready = orders_came;
    vsock->config.guest_cid = VSOCK_GUEST_CID;
    vsock->device.backend.config = &vsock->config;
    vsock->device.backend.config_size = sizeof(vsock->config);
    TAILQ_INIT(&vsock->line);
    return &vsock->device;
}

const struct device_ops vsock_ops = {
    .name = "vsock",
    .queue_count = QUEUES,
    .create = vsock_create,
    .begin = vsock_begin,
    .kick = vsock_kick,
    .stop = vsock_stop,
    .turn = vsock_turn,
    .load = vsock_load,
};
