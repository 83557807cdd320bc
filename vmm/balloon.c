#include "vmm/balloon.h"

#include <linux/virtio_balloon.h>

#define REPORT_QUEUE 2 /* after those to inflate and deflate: absent queues take no number */
#define QUEUE_SIZE 32  /* what Linux reports at a time */

static void notify(struct mmio *mmio, unsigned queue)
{
    struct balloon *balloon = container_of(mmio, struct balloon, mmio);
    struct virtq_request report;

    if (queue != REPORT_QUEUE)
        return;
    /* Bounded, as another vCPU can keep the queue full. */
    for (unsigned n = 0; n < QUEUE_SIZE && virtq_pop(&balloon->reports, &report); n++) {
        for (unsigned i = 0; i < report.writable.count; i++) {
            const struct iovec *free = &report.writable.iov[i];
            uint64_t offset = (uint64_t)((char *)free->iov_base - balloon->ram->host);

            ram_discard(balloon->ram, (struct ram_range){offset, free->iov_len});
        }
        virtq_push(&balloon->reports, report.head, 0);
    }
    virtq_publish(&balloon->reports);
}

static int start(struct mmio *mmio, struct error *err)
{
    struct balloon *balloon = container_of(mmio, struct balloon, mmio);
    const struct mmio_queue *queue = &mmio->state.queues[REPORT_QUEUE];

    (void)err;
    if (queue->ready)
        virtq_start(&balloon->reports, &queue->layout, (uint16_t)queue->next_available);
    notify(mmio, REPORT_QUEUE);
    return 0;
}

static int stop(struct mmio *mmio, struct error *err)
{
    struct balloon *balloon = container_of(mmio, struct balloon, mmio);

    (void)err;
    balloon->reports.running = false;
    mmio->state.queues[REPORT_QUEUE].next_available = balloon->reports.next_available;
    return 0;
}

void balloon_init(struct balloon *balloon, const struct ram *ram, int call_fd)
{
    static const struct mmio_ops ops = {start, stop, notify};

    *balloon = (struct balloon){
        .mmio = {&ops, VIRTIO_ID_BALLOON, REPORT_QUEUE + 1, QUEUE_SIZE,
                 .state.offered = BIT(VIRTIO_F_VERSION_1) | BIT(VIRTIO_BALLOON_F_REPORTING)},
        .ram = ram,
        .reports = {.name = "balloon", .memory = &ram->memory, .call_fd = call_fd},
    };
}
