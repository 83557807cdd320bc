#include "virtio/virtq.h"

#include <assert.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/log.h"

#define LOAD(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)
#define STORE(field, value) __atomic_store_n(&(field), value, __ATOMIC_RELEASE)
#define FULL_BARRIER() __atomic_thread_fence(__ATOMIC_SEQ_CST)

void virtq_break(struct virtq *queue, const char *reason)
{
    if (queue->running)
        log_limited("%s: the guest broke a queue: %s", queue->name, reason);
    queue->running = false;
}

static void *ring_part(const struct virtq *queue, struct gpa address, size_t size, size_t alignment)
{
    void *part = guest_memory_at(queue->memory, address, size);

    return (uintptr_t)part % alignment ? NULL : part;
}

void virtq_start(struct virtq *queue, const struct virtq_layout *layout, uint16_t next_available)
{
    size_t size = layout->size;
    struct vring ring = {
        .num = layout->size,
        .desc = ring_part(queue, layout->descriptors, VIRTQ_DESCRIPTORS_SIZE(size),
                          VRING_DESC_ALIGN_SIZE),
        .avail =
            ring_part(queue, layout->available, VIRTQ_AVAILABLE_SIZE(size), VRING_AVAIL_ALIGN_SIZE),
        .used = ring_part(queue, layout->used, VIRTQ_USED_SIZE(size), VRING_USED_ALIGN_SIZE),
    };

    assert(!queue->in_flight);
    queue->running = true;
    queue->next_available = queue->known_available = next_available;
    if (!size || size > VIRTQ_SIZE_MAX || !powerof2(size))
        return virtq_break(queue, "its size is not a power of two within the limit");
    if (!ring.desc || !ring.avail || !ring.used)
        return virtq_break(queue, "a ring is misaligned or outside memory");
    queue->ring = ring;
    queue->next_used = queue->published_used = LOAD(ring.used->idx);
}

static bool has_available(struct virtq *queue)
{
    struct vring *ring = &queue->ring;

    if (queue->known_available != queue->next_available)
        return true;
    queue->known_available = LOAD(ring->avail->idx);
    if (queue->known_available == queue->next_available && queue->event_index) {
        /* The guest may have added a chain just before it could see that we want a kick. */
        STORE(vring_avail_event(ring), queue->next_available);
        FULL_BARRIER();
        queue->known_available = LOAD(ring->avail->idx);
    }
    return queue->known_available != queue->next_available;
}

/* An indirect table need not be aligned. The barrier keeps the compiler to the one copy. */
static struct vring_desc copy_descriptor(const void *table, unsigned index)
{
    struct vring_desc copy;

    memcpy(&copy, (const char *)table + index * sizeof(copy), sizeof(copy));
    __asm__ volatile("" : "+m"(copy));
    return copy;
}

/* These two return the guest's fault, or NULL. */
static const char *add_buffer(const struct virtq *queue, struct virtq_request *request,
                              const struct vring_desc *descriptor)
{
    bool writable = descriptor->flags & VRING_DESC_F_WRITE;
    struct cursor *cursor = writable ? &request->writable : &request->readable;
    unsigned used = request->readable.count + request->writable.count;

    if (!descriptor->len)
        return NULL;
    if (!writable && request->writable.count)
        return "a readable buffer follows a writable one";
    if (used == VIRTQ_SEGMENTS_MAX)
        return "a chain has too many buffers";
    if (request->readable.left + request->writable.left + descriptor->len > UINT32_MAX)
        return "a chain is longer than 4 GiB";

    void *buffer = guest_memory_at(queue->memory, GPA(descriptor->addr), descriptor->len);
    if (!buffer)
        return "a buffer is outside memory";
    request->segments[used] = (struct iovec){buffer, descriptor->len};
    cursor->count++;
    cursor->left += descriptor->len;
    return NULL;
}

static const char *walk(const struct virtq *queue, struct virtq_request *request)
{
    const void *table = queue->ring.desc;
    unsigned table_size = queue->ring.num;
    unsigned index = request->head;

    request->indirect = (struct iovec){0};
    for (unsigned hops = 0; hops <= 2 * VIRTQ_SEGMENTS_MAX; hops++) {
        if (index >= table_size)
            return "a descriptor's index is out of range";

        struct vring_desc descriptor = copy_descriptor(table, index);
        if (descriptor.flags & VRING_DESC_F_INDIRECT) {
            if (request->indirect.iov_base || descriptor.flags & VRING_DESC_F_NEXT) /* 2.7.5.3.1 */
                return "an indirect table is nested or chained";
            table = guest_memory_at(queue->memory, GPA(descriptor.addr), descriptor.len);
            if (!table || descriptor.len % sizeof(descriptor))
                return "an indirect table is cut short or outside memory";
            table_size = descriptor.len / sizeof(descriptor);
            index = 0;
            request->indirect = (struct iovec){(void *)table, descriptor.len};
            continue;
        }

        const char *fault = add_buffer(queue, request, &descriptor);
        if (fault || !(descriptor.flags & VRING_DESC_F_NEXT))
            return fault;
        index = descriptor.next;
    }
    return "a chain does not end";
}

bool virtq_pop(struct virtq *queue, struct virtq_request *request)
{
    const struct vring *ring = &queue->ring;

    if (!queue->running || !has_available(queue))
        return false;

    uint16_t waiting = queue->known_available - queue->next_available;
    request->head = LOAD(ring->avail->ring[queue->next_available & (ring->num - 1)]);
    request->readable = request->writable = (struct cursor){.iov = request->segments};

    const char *fault = waiting + queue->in_flight > ring->num
                            ? "more chains are offered than the queue holds"
                            : walk(queue, request);
    if (fault) {
        virtq_break(queue, fault);
        return false;
    }
    request->writable.iov += request->readable.count;
    queue->next_available++;
    queue->in_flight++;
    return true;
}

void virtq_unpop(struct virtq *queue, unsigned count)
{
    assert(count <= queue->in_flight);
    queue->next_available -= count;
    queue->in_flight -= count;
}

void virtq_push(struct virtq *queue, uint16_t head, uint32_t written)
{
    assert(queue->in_flight);
    queue->in_flight--;
    queue->ring.used->ring[queue->next_used++ & (queue->ring.num - 1)] =
        (struct vring_used_elem){.id = head, .len = written};
}

void virtq_publish(struct virtq *queue)
{
    const struct vring *ring = &queue->ring;
    uint16_t before = queue->published_used;

    if (queue->next_used == before)
        return;
    queue->published_used = queue->next_used;
    STORE(ring->used->idx, queue->next_used);
    FULL_BARRIER();

    bool wanted = queue->event_index
                      ? vring_need_event(LOAD(vring_used_event(ring)), queue->next_used, before)
                      : !(LOAD(ring->avail->flags) & VRING_AVAIL_F_NO_INTERRUPT);
    if (wanted && queue->call_fd >= 0)
        eventfd_write(queue->call_fd, 1);
}
