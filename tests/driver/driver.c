#include "tests/driver/driver.h"

#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"

#define RAM_START (4 * GIB) /* not 0, so that an offset never passes for an address */
#define PAGE 4096
#define TABLE_SIZE (VIRTQ_SEGMENTS_MAX + 16) /* enough to go over the device's limit */

void driver_fail(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    fputs("driver: ", stderr);
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
    va_end(args);
    exit(EXIT_FAILURE);
}

void *driver_alloc(struct driver *driver, size_t size)
{
    const struct guest_region *ram = &driver->memory.regions[0];
    uint64_t alignment = size >= PAGE ? PAGE : 64;
    uint64_t start = roundup(driver->allocated, alignment);

    if (start + size > ram->size)
        driver_fail("guest memory is used up");
    driver->allocated = start + size;
    return (char *)ram->host + start;
}

uint64_t driver_address(const struct driver *driver, const void *pointer)
{
    return RAM_START + ((uintptr_t)pointer - (uintptr_t)driver->memory.regions[0].host);
}

static void make_queue(struct driver *driver, struct driver_queue *queue, unsigned size)
{
    vring_init(&queue->ring, size, driver_alloc(driver, vring_size(size, PAGE)), PAGE);
    queue->tables = driver_alloc(driver, (size_t)size * TABLE_SIZE * sizeof(*queue->tables));
    queue->tokens = must_alloc(size * sizeof(*queue->tokens));
    queue->chain_lengths = must_alloc(size * sizeof(*queue->chain_lengths));
    queue->links = must_alloc(size * sizeof(*queue->links));
    queue->kick_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    queue->call_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
}

static void start_queue(struct driver *driver, unsigned index)
{
    struct driver_queue *queue = &driver->queues[index];
    struct vring *ring = &queue->ring;
    struct frontend_queue setup = {
        .index = index,
        .layout = {ring->num, GPA(driver_address(driver, ring->desc)),
                   GPA(driver_address(driver, ring->avail)),
                   GPA(driver_address(driver, ring->used))},
        .kick_fd = queue->kick_fd,
        .call_fd = queue->call_fd,
    };
    struct error err;

    memset(ring->desc, 0, vring_size(ring->num, PAGE));
    for (unsigned i = 0; i < ring->num; i++) {
        queue->links[i] = (uint16_t)(i + 1);
        queue->tokens[i] = NULL;
    }
    queue->free_head = queue->next_available = queue->kicked_available = queue->next_used = 0;
    queue->free_count = (uint16_t)ring->num;
    if (frontend_start_queue(&driver->frontend, &driver->memory, &setup, &err) < 0)
        driver_fail("%s", err.text);
}

void driver_open(struct driver *driver, int socket, const struct driver_options *options)
{
    uint64_t size = options->memory_size ? options->memory_size : 256 * MIB;
    int fd = memfd_create("guest", MFD_CLOEXEC);
    struct error err;

    if (ftruncate(fd, (off_t)size) < 0)
        driver_fail("cannot make guest memory: %s", strerror(errno));
    *driver = (struct driver){.memory.count = 1, .queue_count = options->queue_count};
    driver->memory.regions[0] = (struct guest_region){
        GPA(RAM_START), size, mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0), fd, 0};
    if (frontend_connect(&driver->frontend, socket, &err) < 0)
        driver_fail("%s", err.text);
    driver->features = driver->frontend.features & options->features;
    if (frontend_start(&driver->frontend, driver->features, &driver->memory, &err) < 0)
        driver_fail("%s", err.text);
    for (unsigned i = 0; i < driver->queue_count; i++) {
        make_queue(driver, &driver->queues[i], options->queue_size ? options->queue_size : 256);
        start_queue(driver, i);
    }
}

void driver_reset(struct driver *driver)
{
    struct error err;

    for (unsigned i = 0; i < driver->queue_count; i++)
        if (frontend_stop_queue(&driver->frontend, i, &err) < 0)
            driver_fail("%s", err.text);
    for (unsigned i = 0; i < driver->queue_count; i++)
        start_queue(driver, i);
}

void driver_close(struct driver *driver)
{
    struct guest_region *ram = &driver->memory.regions[0];

    fd_close(&driver->frontend.socket);
    for (unsigned i = 0; i < driver->queue_count; i++) {
        struct driver_queue *queue = &driver->queues[i];

        free(queue->tokens);
        free(queue->chain_lengths);
        free(queue->links);
        fd_close(&queue->kick_fd);
        fd_close(&queue->call_fd);
    }
    munmap(ram->host, ram->size);
    fd_close(&ram->fd);
}

void driver_add(struct driver *driver, unsigned index, const struct iovec *buffers,
                unsigned readable, unsigned writable, void *token)
{
    struct driver_queue *queue = &driver->queues[index];
    unsigned count = readable + writable;
    bool indirect = count > 1 && driver->features & BIT(VIRTIO_RING_F_INDIRECT_DESC);
    uint16_t length = indirect ? 1 : (uint16_t)count;
    uint16_t head = queue->free_head;

    if (length > queue->free_count || count > TABLE_SIZE)
        driver_fail("queue %u has no room for %u buffers", index, count);

    struct vring_desc *table =
        indirect ? &queue->tables[(size_t)head * TABLE_SIZE] : queue->ring.desc;
    uint16_t at = indirect ? 0 : head;
    for (unsigned i = 0; i < count; i++) {
        uint16_t next = indirect ? at + 1 : queue->links[at];

        table[at] = (struct vring_desc){
            .addr = driver_address(driver, buffers[i].iov_base),
            .len = (uint32_t)buffers[i].iov_len,
            .flags =
                (i < readable ? 0 : VRING_DESC_F_WRITE) | (i + 1 < count ? VRING_DESC_F_NEXT : 0),
            .next = next,
        };
        at = next;
    }
    if (indirect)
        queue->ring.desc[head] = (struct vring_desc){
            driver_address(driver, table), count * sizeof(*table), VRING_DESC_F_INDIRECT, 0};
    queue->free_head = indirect ? queue->links[head] : at;
    queue->free_count -= length;
    queue->chain_lengths[head] = length;
    queue->tokens[head] = token;
    queue->ring.avail->ring[queue->next_available++ % queue->ring.num] = head;
}

void driver_kick(struct driver *driver, unsigned index)
{
    struct driver_queue *queue = &driver->queues[index];
    const volatile struct vring_used *used = queue->ring.used;
    uint16_t before = queue->kicked_available;

    queue->kicked_available = queue->next_available;
    __atomic_store_n(&queue->ring.avail->idx, queue->next_available, __ATOMIC_SEQ_CST);
    if (driver->features & BIT(VIRTIO_RING_F_EVENT_IDX)
            ? vring_need_event((uint16_t) * (const volatile uint16_t *)&used->ring[queue->ring.num],
                               queue->next_available, before)
            : !(used->flags & VRING_USED_F_NO_NOTIFY))
        eventfd_write(queue->kick_fd, 1);
}

static bool has_used(const struct driver_queue *queue)
{
    return __atomic_load_n(&queue->ring.used->idx, __ATOMIC_ACQUIRE) != queue->next_used;
}

void *driver_poll(struct driver *driver, unsigned index, uint32_t *written)
{
    struct driver_queue *queue = &driver->queues[index];

    if (!has_used(queue)) {
        __atomic_store_n(&vring_used_event(&queue->ring), queue->next_used, __ATOMIC_SEQ_CST);
        if (!has_used(queue))
            return NULL;
    }

    struct vring_used_elem used = queue->ring.used->ring[queue->next_used++ % queue->ring.num];
    if (used.id >= queue->ring.num || !queue->tokens[used.id])
        driver_fail("the device used chain %u, which it did not have", used.id);

    void *token = queue->tokens[used.id];
    uint16_t last = (uint16_t)used.id;
    for (unsigned i = 1; i < queue->chain_lengths[used.id]; i++)
        last = queue->links[last];
    queue->links[last] = queue->free_head;
    queue->free_head = (uint16_t)used.id;
    queue->free_count += queue->chain_lengths[used.id];
    queue->tokens[used.id] = NULL;
    if (written)
        *written = used.len;
    return token;
}

void *driver_wait(struct driver *driver, unsigned index, uint32_t *written)
{
    struct pollfd fds[] = {{.fd = driver->queues[index].call_fd, .events = POLLIN},
                           {.fd = driver->frontend.socket}};
    eventfd_t count;
    void *token;

    while (!(token = driver_poll(driver, index, written))) {
        if (fds[1].revents)
            driver_fail("the device has gone");
        if (poll(fds, ARRAY_SIZE(fds), DRIVER_PATIENCE_S * 1000) == 0)
            driver_fail("the device has not answered on queue %u", index);
        eventfd_read(fds[0].fd, &count);
    }
    return token;
}

uint32_t driver_call(struct driver *driver, unsigned queue, const struct iovec *buffers,
                     unsigned readable, unsigned writable)
{
    uint32_t written;

    driver_add(driver, queue, buffers, readable, writable, driver);
    driver_kick(driver, queue);
    if (driver_wait(driver, queue, &written) != driver)
        driver_fail("the device answered another request first");
    return written;
}
