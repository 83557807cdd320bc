/*
 * virtio-net (virtio 1.2, 5.1), with the NAT behind it. Completions only take notes. Each turn then
 * runs in one order: the supervisor's orders, the guest's frames, the stack, and the reports.
 */
#include <string.h>
#include <sys/random.h>

#include "base/clock.h"
#include "devices/device.h"
#include "devices/net/channel.h"
#include "devices/net/frames.h"

#define FRAMES_PER_TURN 64
#define BYTES_PER_TURN (256 * KIB) /* so that acknowledgements keep a fast sender going */
#define BULK_FRAME_MIN (32 * KIB)  /* part of a stream, and no reply that someone waits for */

enum {
    RECEIVE_QUEUE,
    TRANSMIT_QUEUE,
    QUEUE_COUNT
};

struct net {
    struct device device;
    struct virtio_net_config config;
    struct netstack_host host;
    struct netstack *stack;
    struct net_channel channel;
    uint64_t now;
    bool guest_has_frames, guest_has_room;
};

static struct net *net_of(struct device *device)
{
    return container_of(device, struct net, device);
}

static bool deliver(struct netstack_host *host, const struct netstack_frame *frame)
{
    struct net *net = container_of(host, struct net, host);

    if (frame->body.size >= BULK_FRAME_MIN)
        loop_skip_spin(&net->device.loop);
    if (net->guest_has_room)
        net->guest_has_room = frames_deliver(device_queue(&net->device, RECEIVE_QUEUE),
                                             net->device.backend.features, frame);
    return net->guest_has_room;
}

static void report(struct netstack_host *host, const struct net_report *report)
{
    struct net *net = container_of(host, struct net, host);

    net_channel_report(&net->channel, report, net->now);
}

static void take_frames(struct net *net)
{
    struct virtq *queue = device_queue(&net->device, TRANSMIT_QUEUE);
    struct virtq_request request;
    size_t bytes = 0;

    for (unsigned count = 0; count < FRAMES_PER_TURN && bytes < BYTES_PER_TURN; count++) {
        struct slice frame;
        bool offloaded;

        net->guest_has_frames = virtq_pop(queue, &request);
        if (!net->guest_has_frames)
            return;
        bytes += request.readable.left;
        if (frames_unwrap(&request, &frame, &offloaded))
            netstack_input(net->stack, frame, offloaded, net->now);
        else
            netstack_malformed(net->stack, net->now);
        virtq_push(queue, request.head, 0);
    }
}

static uint64_t net_turn(struct device *device)
{
    struct net *net = net_of(device);

    net->now = clock_ns();

    bool more_orders = net_channel_take_orders(&net->channel, net->stack, net->now);

    if (net->guest_has_frames && !net->channel.blocked)
        take_frames(net);

    uint64_t stack_due = netstack_run(net->stack, net->now);
    uint64_t reports_due = net_channel_flush(&net->channel, net->now);

    if (more_orders || (net->guest_has_frames && !net->channel.blocked))
        return net->now;
    return MIN(stack_due, reports_due);
}

static void net_kick(struct device *device, unsigned queue)
{
    struct net *net = net_of(device);
    struct netstack_link link = frames_link(device->backend.features);

    netstack_set_link(net->stack, &link);
    if (queue == RECEIVE_QUEUE)
        net->guest_has_room = true;
    else
        net->guest_has_frames = true;
}

static void net_begin(struct device *device)
{
    net_channel_begin(&net_of(device)->channel, &device->loop);
}

static void net_save(struct device *device, struct buffer *state)
{
    netstack_save(net_of(device)->stack, state);
}

static int net_load(struct device *device, struct buffer *state, struct error *err)
{
    (void)err;
    netstack_load(net_of(device)->stack, state);
    return 0;
}

static struct device *net_create(const struct devices_attach *attach, int fd,
                                 struct confine_grants *grants, struct error *err)
{
    uint64_t seed;

    (void)attach;
    (void)grants;
    if (getrandom(&seed, sizeof(seed), 0) != sizeof(seed)) {
        error_errno(err, "cannot get random numbers");
        return NULL;
    }

    struct net *net = must_alloc(sizeof(*net));
    struct backend *backend = &net->device.backend;

    net->host = (struct netstack_host){deliver, report};
    net->stack = netstack_create(&net->host, seed);
    net->channel.fd = fd;
    net->config.mtu = NET_MTU;
    memcpy(net->config.mac, NET_GUEST_MAC, sizeof(net->config.mac));
    backend->config = &net->config;
    backend->config_size = sizeof(net->config);
    backend->offered_features = FRAMES_FEATURES | BIT(VIRTIO_NET_F_MAC) | BIT(VIRTIO_NET_F_MTU);
    return &net->device;
}

/* Flows outlive a stop of the queues, as they would a pulled cable: a pause stops them too. */
const struct device_ops net_ops = {
    .name = "net",
    .queue_count = QUEUE_COUNT,
    .has_many_descriptors = true,
    .create = net_create,
    .begin = net_begin,
    .kick = net_kick,
    .turn = net_turn,
    .save = net_save,
    .load = net_load,
};
