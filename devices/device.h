/*
 * What every device has in common: a thread, a loop and a vhost-user socket. A device supplies
 * one table of operations. All of them but `create` run on its thread, after confinement.
 */
#pragma once

#include "devices/loop.h"
#include "proto/devices.h"
#include "seccomp/confine.h"
#include "virtio/backend.h"

struct device;

struct device_ops {
    const char *name;
    unsigned queue_count;
    const uint8_t *opcodes; /* the io_uring operations that it may use, polling aside */
    size_t opcode_count;
    bool has_many_descriptors; /* that can all become ready at once */

    /*
     * Runs before confinement. `fd` is the device's to keep: see proto/devices.h. It sets the
     * backend's offered_features and config, and may add directories to `grants`.
     */
    struct device *(*create)(const struct devices_attach *attach, int fd,
                             struct confine_grants *grants, struct error *err);
    /* Optional. The loop is ready: add watches. */
    void (*begin)(struct device *device);
    /* The queue has started, or the guest has added to it. */
    void (*kick)(struct device *device, unsigned queue);
    /*
     * Optional. This queue has stopped, for a reset unless the backend is `frozen`. Push whatever
     * is held of it and will not complete by itself: the loop then turns until nothing is in
     * flight.
     */
    void (*stop)(struct device *device, unsigned queue);
    /*
     * Optional. Runs after each turn of the loop, before the queues are published. Returns when
     * it wants to run again at the latest (of clock_ns), or LOOP_NO_DEADLINE.
     */
    uint64_t (*turn)(struct device *device);
    /*
     * Optional. `save` appends what a snapshot needs, while the queues are stopped, and changes
     * nothing: the guest may go on. `load` gives that to a new device, before its queues start.
     */
    void (*save)(struct device *device, struct buffer *state);
    int (*load)(struct device *device, struct buffer *state, struct error *err);
};

struct device_kick {
    struct loop_watch watch;
    struct device *device;
};

/* Embed it, zeroed, and find the rest with container_of. */
struct device {
    const struct device_ops *ops;
    struct backend backend;
    struct loop loop;
    struct loop_watch frontend;
    bool frontend_ready;
    struct device_kick kicks[BACKEND_QUEUES_MAX];
};

static inline struct virtq *device_queue(struct device *device, unsigned index)
{
    return &device->backend.queues[index];
}

/* Before confinement: joins what ops->create returned to its front end, and makes its ring. */
int device_init(struct device *device, const struct device_ops *ops, int socket, struct error *err);
/* Serves on the calling thread until the front end goes away. */
int device_run(struct device *device, struct error *err);

extern const struct device_ops blk_ops, fs_ops, net_ops, vsock_ops;
