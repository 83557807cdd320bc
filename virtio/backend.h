/*
 * The device's end of vhost-user. It does not trust the front end either: each size, index and
 * address is checked. Nothing here blocks, except to finish a message that has begun to arrive.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "virtio/virtq.h"

#define BACKEND_QUEUES_MAX 3 /* vsock has the most */

struct backend;

struct backend_ops {
    /* The queue runs now, and `kick_fd` becomes readable when the guest adds to it. */
    void (*start)(struct backend *backend, unsigned queue, int kick_fd);
    /* The queue has stopped. Return once none of its requests is in flight. */
    void (*stop)(struct backend *backend, unsigned queue);
    /* What a snapshot holds of the device, besides its rings. See struct device_ops. */
    void (*save)(struct backend *backend, struct buffer *state);
    int (*load)(struct backend *backend, struct buffer *state, struct error *err);
};

struct backend_ring {
    uint32_t size;
    uint16_t base;
    uint64_t descriptors, available, used; /* in the front end's address space */
    int kick_fd;
    bool started;
};

struct backend {
    /* Set by the device, before backend_init. */
    const char *name;
    const struct backend_ops *ops;
    int socket;
    uint64_t offered_features; /* the device's own; VIRTQ_FEATURES are added */
    unsigned queue_count;
    const void *config;
    size_t config_size;

    uint64_t features; /* those that the guest accepted */
    bool frozen;       /* the queues stop for a snapshot, and the guest has reset nothing */
    struct virtq queues[BACKEND_QUEUES_MAX];

    struct guest_memory memory;
    uint64_t frontend_address[GUEST_REGIONS_MAX];
    struct backend_ring rings[BACKEND_QUEUES_MAX];
};

void backend_init(struct backend *backend);

/* Serves the messages that have arrived. Returns 1, or 0 if the front end has gone, or -1. */
int backend_serve(struct backend *backend, struct error *err);
