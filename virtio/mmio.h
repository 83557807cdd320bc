/*
 * The registers of a modern virtio-mmio device (virtio 1.2, 4.2.2). They trust no offset, width,
 * selector or order. Queue layouts are frozen while the device runs, and checked by virtq_start.
 */
#pragma once

#include "base/error.h"
#include "virtio/virtq.h"

#define MMIO_SIZE 0x200
#define MMIO_QUEUES_MAX 3
#define MMIO_CONFIG_SIZE 64
/* Tells our kernel that an interrupt needs neither its status read nor an acknowledgement. */
#define MMIO_VENDOR 0x4d564741 /* "AGVM" */

struct mmio_queue {
    struct virtq_layout layout;
    uint32_t ready;
    uint32_t next_available; /* while the device is stopped */
};

/* All that a snapshot holds of a device. Any content is safe. */
struct mmio_state {
    uint64_t offered, accepted;
    uint32_t status;
    uint32_t offered_select, accepted_select, queue_select;
    struct mmio_queue queues[MMIO_QUEUES_MAX];
    uint8_t config[MMIO_CONFIG_SIZE];
};

struct mmio;

/* A failure is the host's, never the guest's. */
struct mmio_ops {
    /* Serves the queues that are ready. */
    int (*start)(struct mmio *mmio, struct error *err);
    /* Returns once nothing is in flight, having set each queue's next_available. */
    int (*stop)(struct mmio *mmio, struct error *err);
    /* Optional: for notifications that no ioeventfd takes. The device runs. */
    void (*notify)(struct mmio *mmio, unsigned queue);
};

struct mmio {
    const struct mmio_ops *ops;
    uint32_t id;
    unsigned queue_count;
    uint32_t queue_size_max;
    struct mmio_state state;
};

static inline bool mmio_is_running(const struct mmio *mmio)
{
    return mmio->state.status & VIRTIO_CONFIG_S_DRIVER_OK;
}

void mmio_read(const struct mmio *mmio, uint64_t offset, void *data, uint32_t size);
int mmio_write(struct mmio *mmio, uint64_t offset, const void *data, uint32_t size,
               struct error *err);
