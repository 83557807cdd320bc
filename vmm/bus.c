#include "vmm/bus.h"

#include <linux/virtio_ids.h>
#include <linux/virtio_mmio.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>

#include "boot/layout.h"
#include "vmm/kvm.h"

static const struct kind {
    uint32_t id;
    unsigned queue_count;
    uint32_t queue_size; /* Linux takes the most that it is offered, and allocates for all of it */
} kinds[VMM_DEVICES] = {
    [VMM_IMAGE] = {VIRTIO_ID_BLOCK, 1, 128}, [VMM_DISK] = {VIRTIO_ID_BLOCK, 1, 128},
    [VMM_FS] = {VIRTIO_ID_FS, 2, 512},       [VMM_NET] = {VIRTIO_ID_NET, 2, 1024},
    [VMM_VSOCK] = {VIRTIO_ID_VSOCK, 3, 128},
};

static uint64_t address_of(unsigned slot)
{
    return LAYOUT_VIRTIO + slot * GUEST_PAGE;
}

static int start_remote(struct mmio *mmio, struct error *err)
{
    struct bus_remote *remote = container_of(mmio, struct bus_remote, mmio);

    if (frontend_start(&remote->frontend, mmio->state.accepted, remote->memory, err) < 0)
        return -1;
    for (unsigned i = 0; i < mmio->queue_count; i++) {
        const struct mmio_queue *state = &mmio->state.queues[i];
        struct frontend_queue queue = {i, state->layout, (uint16_t)state->next_available,
                                       remote->kick_fds[i], remote->call_fd};

        if (state->ready &&
            frontend_start_queue(&remote->frontend, remote->memory, &queue, err) < 0)
            return -1;
    }
    return 0;
}

static int stop_remote(struct mmio *mmio, struct error *err)
{
    struct bus_remote *remote = container_of(mmio, struct bus_remote, mmio);

    for (unsigned i = 0; i < mmio->queue_count; i++) {
        struct mmio_queue *state = &mmio->state.queues[i];
        int next = state->ready ? frontend_stop_queue(&remote->frontend, i, err) : 0;

        if (next < 0)
            return -1;
        state->next_available = (uint32_t)next;
    }
    return 0;
}

static int make_eventfd(struct error *err)
{
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    return fd < 0 ? error_errno(err, "cannot make an eventfd") : fd;
}

static int wire_interrupt(struct bus *bus, int vm, unsigned slot, struct error *err)
{
    int fd = bus->slots[slot].call_fd = make_eventfd(err);
    struct kvm_irqfd line = {.fd = (uint32_t)fd, .gsi = BUS_FIRST_IRQ + slot};

    return fd < 0 ? -1 : kvm_call(vm, KVM_IRQFD, &line, err);
}

static int wire_kicks(struct bus_remote *remote, int vm, unsigned slot, struct error *err)
{
    for (unsigned i = 0; i < remote->mmio.queue_count; i++) {
        struct kvm_ioeventfd kick = {.addr = address_of(slot) + VIRTIO_MMIO_QUEUE_NOTIFY,
                                     .len = sizeof(uint32_t),
                                     .datamatch = i,
                                     .flags = KVM_IOEVENTFD_FLAG_DATAMATCH};

        kick.fd = remote->kick_fds[i] = make_eventfd(err);
        if (kick.fd < 0 || kvm_call(vm, KVM_IOEVENTFD, &kick, err) < 0)
            return -1;
    }
    return 0;
}

int bus_create(struct bus *bus, int vm, const struct ram *ram, int first_socket, struct error *err)
{
    static const struct mmio_ops remote_ops = {.start = start_remote, .stop = stop_remote};

    for (unsigned i = 0; i < BUS_DEVICES; i++) {
        pthread_mutex_init(&bus->slots[i].lock, NULL);
        bus->slots[i].mmio = i < VMM_DEVICES ? &bus->remotes[i].mmio : &bus->balloon.mmio;
        if (wire_interrupt(bus, vm, i, err) < 0)
            return -1;
    }
    for (unsigned i = 0; i < VMM_DEVICES; i++) {
        bus->remotes[i] = (struct bus_remote){
            .mmio = {&remote_ops, kinds[i].id, kinds[i].queue_count, kinds[i].queue_size},
            .memory = &ram->memory,
            .frontend = {.socket = first_socket + (int)i},
            .call_fd = bus->slots[i].call_fd,
        };
        if (wire_kicks(&bus->remotes[i], vm, i, err) < 0)
            return -1;
    }
    balloon_init(&bus->balloon, ram, bus->slots[VMM_DEVICES].call_fd);
    return 0;
}

void bus_describe(char *command_line, size_t size)
{
    for (unsigned i = 0; i < BUS_DEVICES; i++) {
        size_t used = strlen(command_line);

        snprintf(command_line + used, size - used, " virtio_mmio.device=%u@%#lx:%u", MMIO_SIZE,
                 address_of(i), BUS_FIRST_IRQ + i);
    }
}

/* Left until the guest looks, so that the device process starts while the kernel does. */
static int introduce(struct bus_remote *remote, struct error *err)
{
    struct mmio_state *state = &remote->mmio.state;

    if (remote->introduced)
        return 0;
    if (frontend_connect(&remote->frontend, remote->frontend.socket, err) < 0 ||
        frontend_get_config(&remote->frontend, state->config, sizeof(state->config), err) < 0)
        return -1;
    state->offered = remote->frontend.features;
    remote->introduced = true;
    return 0;
}

int bus_access(struct bus *bus, uint64_t address, void *data, uint32_t size, bool write,
               struct error *err)
{
    uint64_t slot = (address - LAYOUT_VIRTIO) / GUEST_PAGE, offset = address % GUEST_PAGE;

    if (slot >= BUS_DEVICES) {
        memset(data, 0xff, size);
        return 0;
    }
    pthread_mutex_lock(&bus->slots[slot].lock);

    int result = slot < VMM_DEVICES ? introduce(&bus->remotes[slot], err) : 0;
    if (result == 0 && write)
        result = mmio_write(bus->slots[slot].mmio, offset, data, size, err);
    else if (result == 0)
        mmio_read(bus->slots[slot].mmio, offset, data, size);
    pthread_mutex_unlock(&bus->slots[slot].lock);
    return result;
}

static int freeze(struct bus *bus, struct error *err)
{
    for (unsigned i = 0; i < BUS_DEVICES; i++) {
        struct mmio *mmio = bus->slots[i].mmio;

        if (mmio_is_running(mmio) &&
            ((i < VMM_DEVICES && frontend_freeze(&bus->remotes[i].frontend, err) < 0) ||
             mmio->ops->stop(mmio, err) < 0))
            return -1;
    }
    bus->frozen = true;
    return 0;
}

int bus_save(struct bus *bus, struct bus_state *state, struct buffer *own, struct error *err)
{
    if (!bus->frozen && freeze(bus, err) < 0)
        return -1;
    for (unsigned i = 0; i < BUS_DEVICES; i++)
        state->registers[i] = bus->slots[i].mmio->state;
    for (unsigned i = 0; i < VMM_DEVICES; i++) {
        size_t before = own->length;

        if (frontend_get_state(&bus->remotes[i].frontend, own, err) < 0)
            return -1;
        state->sizes[i] = own->length - before;
    }
    return 0;
}

static void add_lent(const struct ram *ram, const void *start, size_t size, struct buffer *ranges)
{
    struct ram_range range = {(uint64_t)((const char *)start - ram->host), size};

    if (size)
        buffer_append(ranges, &range, sizeof(range));
}

/* Popping from a queue of our own changes nothing in the rings. */
static void list_queue(const struct ram *ram, const struct mmio_queue *state, struct buffer *ranges)
{
    struct virtq queue = {.name = "snapshot", .memory = &ram->memory};
    const struct vring *ring = &queue.ring;
    struct virtq_request request;

    virtq_start(&queue, &state->layout, (uint16_t)state->next_available);
    if (!queue.running)
        return;
    add_lent(ram, ring->desc, VIRTQ_DESCRIPTORS_SIZE(ring->num), ranges);
    add_lent(ram, ring->avail, VIRTQ_AVAILABLE_SIZE(ring->num), ranges);
    add_lent(ram, ring->used, VIRTQ_USED_SIZE(ring->num), ranges);
    while (virtq_pop(&queue, &request)) {
        add_lent(ram, request.indirect.iov_base, request.indirect.iov_len, ranges);
        for (unsigned i = 0; i < request.readable.count + request.writable.count; i++)
            add_lent(ram, request.segments[i].iov_base, request.segments[i].iov_len, ranges);
    }
}

void bus_list_lent(const struct bus *bus, const struct ram *ram, struct buffer *ranges)
{
    for (unsigned i = 0; i < VMM_DEVICES; i++) {
        const struct mmio *mmio = &bus->remotes[i].mmio;

        for (unsigned queue = 0; queue < mmio->queue_count; queue++)
            if (mmio->state.queues[queue].ready)
                list_queue(ram, &mmio->state.queues[queue], ranges);
    }
}

int bus_restore(struct bus *bus, const struct bus_state *state, const char *own, struct error *err)
{
    bus->frozen = true;
    for (unsigned i = 0; i < BUS_DEVICES; i++)
        bus->slots[i].mmio->state = state->registers[i];
    for (unsigned i = 0; i < VMM_DEVICES; i++)
        bus->remotes[i].introduced = state->registers[i].offered;
    for (unsigned i = 0; i < VMM_DEVICES && own; own += state->sizes[i++])
        if (frontend_set_state(&bus->remotes[i].frontend, own, state->sizes[i], err) < 0)
            return -1;
    return 0;
}

int bus_resume(struct bus *bus, struct error *err)
{
    for (unsigned i = 0; i < BUS_DEVICES && bus->frozen; i++) {
        struct mmio *mmio = bus->slots[i].mmio;

        if (!mmio_is_running(mmio))
            continue;
        if (mmio->ops->start(mmio, err) < 0)
            return -1;
        eventfd_write(bus->slots[i].call_fd, 1); /* one may have been on its way at the save */
    }
    bus->frozen = false;
    return 0;
}
