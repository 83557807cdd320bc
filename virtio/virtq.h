/*
 * The one walker of split virtqueues (virtio 1.2, 2.7). It trusts nothing in the rings. A guest
 * that breaks their rules breaks that queue, until the device is reset, and nothing else.
 */
#pragma once

#include <linux/virtio_config.h>
#include <linux/virtio_ring.h>

#include "virtio/cursor.h"
#include "virtio/memory.h"

#define VIRTQ_SIZE_MAX 1024    /* what QEMU's virtio-mmio offers its guests */
#define VIRTQ_SEGMENTS_MAX 320 /* 1 MiB of scattered pages, and headers to spare */
#define VIRTQ_FEATURES                                                                             \
    (BIT(VIRTIO_F_VERSION_1) | BIT(VIRTIO_RING_F_EVENT_IDX) | BIT(VIRTIO_RING_F_INDIRECT_DESC))

/* In bytes, from the table in 2.7. */
#define VIRTQ_DESCRIPTORS_SIZE(size) (16 * (size_t)(size))
#define VIRTQ_AVAILABLE_SIZE(size) (6 + 2 * (size_t)(size))
#define VIRTQ_USED_SIZE(size) (6 + 8 * (size_t)(size))

struct virtq_layout {
    uint32_t size;
    struct gpa descriptors, available, used;
};

struct virtq {
    const char *name; /* of the device, for the log */
    const struct guest_memory *memory;
    struct vring ring;
    bool running; /* started, not stopped, and not broken */
    bool event_index;
    uint16_t next_available, known_available;
    uint16_t next_used, published_used;
    unsigned in_flight; /* popped and not yet pushed: never more than the queue's size */
    int call_fd;
};

/* One chain. Its cursors point into its own `segments`, so it must not be copied or moved. */
struct virtq_request {
    uint16_t head;
    struct cursor readable, writable;
    struct iovec indirect; /* the table that it was read from, if any */
    struct iovec segments[VIRTQ_SEGMENTS_MAX];
};

/* Checks the layout and freezes it. A bad one leaves the queue broken. */
void virtq_start(struct virtq *queue, const struct virtq_layout *layout, uint16_t next_available);

/* Takes the next chain. When there is none, it has asked the guest to kick for the next one. */
bool virtq_pop(struct virtq *queue, struct virtq_request *request);
/* Gives back the `count` chains popped last, untouched. */
void virtq_unpop(struct virtq *queue, unsigned count);
/* Ends a chain, of which the device wrote `written` bytes. The guest sees it once published. */
void virtq_push(struct virtq *queue, uint16_t head, uint32_t written);
/* Shows the guest all that was pushed, and interrupts it if it wants that. */
void virtq_publish(struct virtq *queue);

/* For a fault of the guest's that leaves no way to answer: logs it, and stops the queue. */
void virtq_break(struct virtq *queue, const char *reason);

/* The chains that are in flight, and those that are known to wait behind them. */
static inline unsigned virtq_outstanding(const struct virtq *queue)
{
    return queue->in_flight + (uint16_t)(queue->known_available - queue->next_available);
}
