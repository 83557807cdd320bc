#include "devices/device.h"

#include <poll.h>

#define COMPLETIONS 256 /* the most that fit in two pages */
#define MANY_COMPLETIONS 1024

/* The eventfd is never read: each write wakes the poll, and its count cannot overflow in time. */
static void kicked(struct loop_watch *watch, unsigned events)
{
    struct device_kick *kick = container_of(watch, struct device_kick, watch);

    (void)events;
    kick->device->ops->kick(kick->device, (unsigned)(kick - kick->device->kicks));
}

static uint64_t finish_turn(struct device *device)
{
    uint64_t deadline = device->ops->turn ? device->ops->turn(device) : LOOP_NO_DEADLINE;

    for (unsigned i = 0; i < device->ops->queue_count; i++)
        virtq_publish(device_queue(device, i));
    return deadline;
}

static void start_queue(struct backend *backend, unsigned queue, int kick_fd)
{
    struct device *device = container_of(backend, struct device, backend);

    loop_watch(&device->loop, &device->kicks[queue].watch, kick_fd, POLLIN);
    device->ops->kick(device, queue);
}

static void stop_queue(struct backend *backend, unsigned queue)
{
    struct device *device = container_of(backend, struct device, backend);

    loop_unwatch(&device->kicks[queue].watch);
    if (device->ops->stop)
        device->ops->stop(device, queue);
    for (;;) {
        uint64_t deadline = finish_turn(device);

        if (!device_queue(device, queue)->in_flight)
            return;
        loop_turn(&device->loop, deadline);
    }
}

static void save(struct backend *backend, struct buffer *state)
{
    struct device *device = container_of(backend, struct device, backend);

    if (device->ops->save)
        device->ops->save(device, state);
}

static int load(struct backend *backend, struct buffer *state, struct error *err)
{
    struct device *device = container_of(backend, struct device, backend);

    return device->ops->load ? device->ops->load(device, state, err) : 0;
}

/* Messages are served between turns, since stopping a queue turns the loop itself. */
static void frontend_spoke(struct loop_watch *watch, unsigned events)
{
    (void)events;
    container_of(watch, struct device, frontend)->frontend_ready = true;
}

int device_init(struct device *device, const struct device_ops *ops, int socket, struct error *err)
{
    static const struct backend_ops backend_ops = {start_queue, stop_queue, save, load};

    device->ops = ops;
    device->backend.name = ops->name;
    device->backend.ops = &backend_ops;
    device->backend.socket = socket;
    device->backend.queue_count = ops->queue_count;
    backend_init(&device->backend);
    device->frontend.ready = frontend_spoke;
    for (unsigned i = 0; i < ops->queue_count; i++)
        device->kicks[i] = (struct device_kick){.watch.ready = kicked, .device = device};
    return loop_init(&device->loop, ops->opcodes, ops->opcode_count,
                     ops->has_many_descriptors ? MANY_COMPLETIONS : COMPLETIONS, err);
}

int device_run(struct device *device, struct error *err)
{
    if (loop_enter(&device->loop, err) < 0)
        return -1;
    loop_watch(&device->loop, &device->frontend, device->backend.socket, POLLIN);
    if (device->ops->begin)
        device->ops->begin(device);
    for (;;) {
        loop_turn(&device->loop, finish_turn(device));
        if (device->frontend_ready) {
            int served = backend_serve(&device->backend, err);

            if (served <= 0)
                return served;
            device->frontend_ready = false;
        }
    }
}
