#include "tests/fuzz/guest.h"

#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#define QUEUE_SIZE 16
#define PARTS 4 /* two readable buffers, then two writable ones */

static struct queue {
    struct vring ring;
    uint16_t next_used;
    struct chain {
        struct vring_desc table[PARTS];
        struct input request;
    } * chains[QUEUE_SIZE];
} queues[BACKEND_QUEUES_MAX];

struct device *guest_create(const struct device_ops *ops, int fd)
{
    static struct confine_grants grants;
    struct device *device = ops->create(&(struct devices_attach){0}, fd, &grants, &fuzz_error);

    require(device && device_init(device, ops, -1, &fuzz_error) == 0);
    require(loop_enter(&device->loop, &fuzz_error) == 0);
    device->backend.memory =
        (struct guest_memory){1, {{GPA(4 * KIB), INT64_MAX, (void *)(4 * KIB), -1, 0}}};
    if (ops->begin)
        ops->begin(device);
    return device;
}

void guest_start(struct device *device)
{
    for (unsigned i = 0; i < device->ops->queue_count; i++) {
        struct vring *ring = &queues[i].ring;
        *ring = (struct vring){QUEUE_SIZE, must_alloc(16 * QUEUE_SIZE),
                               must_alloc(6 + 2 * QUEUE_SIZE), must_alloc(6 + 8 * QUEUE_SIZE)};
        queues[i].next_used = 0;
        virtq_start(device_queue(device, i),
                    &(struct virtq_layout){QUEUE_SIZE, GPA((uintptr_t)ring->desc),
                                           GPA((uintptr_t)ring->avail), GPA((uintptr_t)ring->used)},
                    0);
    }
}

static void free_chain(struct chain *chain)
{
    if (!chain)
        return;
    for (unsigned i = 0; i < PARTS; i++)
        free((void *)chain->table[i].addr);
    free((void *)chain->request.at);
    free(chain);
}

/* A turn with a deadline that has passed would still sleep on a timer. */
static void take_completions(struct device *device)
{
    io_uring_submit_and_get_events(&device->loop.ring);
    if (io_uring_cq_ready(&device->loop.ring))
        loop_turn(&device->loop, LOOP_NO_DEADLINE);
}

void guest_stop(struct device *device)
{
    for (unsigned i = 0; i < device->ops->queue_count; i++) {
        struct queue *queue = &queues[i];
        device_queue(device, i)->running = false;
        device->backend.ops->stop(&device->backend, i);
        for (unsigned head = 0; head < QUEUE_SIZE; head++)
            free_chain(TAKE(queue->chains[head]));
        free(queue->ring.desc);
        free(queue->ring.avail);
        free(queue->ring.used);
    }
    take_completions(device); /* of cancelled polls, which alone still refer to their owners */
}

void guest_offer(struct device *device, unsigned index, struct input request, size_t room,
                 size_t cut)
{
    struct queue *queue = &queues[index];
    const size_t sizes[PARTS] = {MIN(cut, request.left), request.left - MIN(cut, request.left),
                                 MIN(cut, room), room - MIN(cut, room)};
    uint16_t head = 0;

    while (queue->chains[head])
        if (++head == QUEUE_SIZE)
            return;
    struct chain *chain = queue->chains[head] = must_alloc(sizeof(*chain));
    chain->request = (struct input){input_copy(request), request.left};
    for (unsigned i = 0; i < PARTS; i++) {
        void *buffer = must_alloc(sizes[i]);
        input_fill(&request, buffer, sizes[i]);
        chain->table[i] = (struct vring_desc){
            (uintptr_t)buffer, sizes[i],
            (i < 2 ? 0 : VRING_DESC_F_WRITE) | (i + 1 < PARTS ? VRING_DESC_F_NEXT : 0), i + 1};
    }
    queue->ring.desc[head] = (struct vring_desc){(uintptr_t)chain->table, sizeof(chain->table),
                                                 VRING_DESC_F_INDIRECT, 0};
    queue->ring.avail->ring[queue->ring.avail->idx++ % QUEUE_SIZE] = head;
    device->ops->kick(device, index);
}

static void take_used(unsigned index)
{
    struct queue *queue = &queues[index];
    struct vring_used_elem used = queue->ring.used->ring[queue->next_used++ % QUEUE_SIZE];

    assert(used.id < QUEUE_SIZE && queue->chains[used.id]);
    struct chain *chain = TAKE(queue->chains[used.id]);
    const struct vring_desc *first = &chain->table[2], *second = &chain->table[3];
    size_t room = first->len + second->len;
    AUTO_FREE uint8_t *bytes = must_alloc(room);

    assert(used.len <= room);
    memcpy(mempcpy(bytes, (void *)first->addr, first->len), (void *)second->addr, second->len);
    guest_answered(&(struct guest_answer){index, chain->request, bytes, room, used.len});
    free_chain(chain);
}

void guest_settle(struct device *device, unsigned held)
{
    for (unsigned in_flight = 0, turns = 0; turns < 2 || in_flight > held; turns++) {
        if (in_flight > held)
            loop_turn(&device->loop, LOOP_NO_DEADLINE);
        else
            take_completions(device);
        if (device->ops->turn)
            device->ops->turn(device);
        in_flight = 0;
        for (unsigned i = 0; i < device->ops->queue_count; i++) {
            virtq_publish(device_queue(device, i));
            while (queues[i].next_used != queues[i].ring.used->idx)
                take_used(i);
            in_flight += device_queue(device, i)->in_flight;
        }
    }
}
