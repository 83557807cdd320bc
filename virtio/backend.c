#include "virtio/backend.h"

#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "virtio/vhost_user.h"

/* One request. A handler that answers leaves the answer in `message`. */
struct call {
    struct backend *backend;
    struct vhost_user_message message;
    struct fd_list fds;
    unsigned queue; /* checked, for the requests that name one */
    struct backend_ring *ring;
};

static uint64_t all_features(const struct backend *backend)
{
    return backend->offered_features | VIRTQ_FEATURES | BIT(VHOST_USER_F_PROTOCOL_FEATURES);
}

static int get_features(struct call *call, struct error *err)
{
    (void)err;
    call->message.number = all_features(call->backend);
    call->message.size = sizeof(call->message.number);
    return 0;
}

static int set_features(struct call *call, struct error *err)
{
    (void)err;
    call->backend->features = call->message.number & all_features(call->backend);
    return 0;
}

static int get_protocol_features(struct call *call, struct error *err)
{
    (void)err;
    call->message.number = call->backend->config_size ? BIT(VHOST_USER_PROTOCOL_F_CONFIG) : 0;
    call->message.size = sizeof(call->message.number);
    return 0;
}

static int get_config(struct call *call, struct error *err)
{
    const struct backend *backend = call->backend;
    struct vhost_user_config *config = &call->message.config;

    if (config->size > sizeof(config->bytes))
        return error_set(err, "too much of the configuration is asked for");
    memset(config->bytes, 0, config->size);
    if (config->offset < backend->config_size)
        memcpy(config->bytes, (const char *)backend->config + config->offset,
               MIN(config->size, backend->config_size - config->offset));
    call->message.size = VHOST_USER_CONFIG_SIZE(config->size);
    return 0;
}

static int map_region(struct backend *backend, const struct vhost_user_region *region, int fd,
                      struct error *err)
{
    struct stat file;

    /* libc's fstat may use newfstatat, which would let agentvm-net look at any path. */
    if (syscall(SYS_fstat, fd, &file) < 0 || region->offset > (uint64_t)file.st_size ||
        region->size > (uint64_t)file.st_size - region->offset)
        return error_set(err, "a memory region is larger than its file");
    if (!region->size || (region->offset | region->size) % (4 * KIB))
        return error_set(err, "a memory region is not whole pages");

    void *host = guest_memory_map(fd, region->offset, region->size);
    if (host == MAP_FAILED)
        return error_errno(err, "cannot map guest memory");
    backend->frontend_address[backend->memory.count] = region->user_address;
    backend->memory.regions[backend->memory.count++] = (struct guest_region){
        .start = GPA(region->guest_address), .size = region->size, .host = host, .fd = -1};
    return 0;
}

static int set_memory(struct call *call, struct error *err)
{
    struct backend *backend = call->backend;
    const struct vhost_user_memory *table = &call->message.memory;

    for (unsigned i = 0; i < backend->queue_count; i++)
        if (backend->rings[i].started)
            return error_set(err, "memory changes under a running queue");
    if (table->count > GUEST_REGIONS_MAX || table->count != call->fds.count)
        return error_set(err, "the memory table does not match its descriptors");
    while (backend->memory.count) {
        const struct guest_region *old = &backend->memory.regions[--backend->memory.count];

        munmap(old->host, old->size);
    }
    for (unsigned i = 0; i < table->count; i++)
        if (map_region(backend, &table->regions[i], call->fds.fds[i], err) < 0)
            return -1;
    return 0;
}

static int set_ring_size(struct call *call, struct error *err)
{
    (void)err;
    call->ring->size = call->message.state.num;
    return 0;
}

static int set_ring_base(struct call *call, struct error *err)
{
    (void)err;
    call->ring->base = (uint16_t)call->message.state.num;
    return 0;
}

static int set_ring_addresses(struct call *call, struct error *err)
{
    (void)err;
    call->ring->descriptors = call->message.addresses.desc_user_addr;
    call->ring->available = call->message.addresses.avail_user_addr;
    call->ring->used = call->message.addresses.used_user_addr;
    return 0;
}

/* An address in no region becomes one that virtq_start refuses. */
static struct gpa from_frontend(const struct backend *backend, uint64_t address)
{
    for (unsigned i = 0; i < backend->memory.count; i++) {
        uint64_t offset = address - backend->frontend_address[i];

        if (offset < backend->memory.regions[i].size)
            return GPA(backend->memory.regions[i].start.value + offset);
    }
    return GPA(UINT64_MAX);
}

static int start_ring(struct call *call, struct error *err)
{
    struct backend *backend = call->backend;
    struct backend_ring *ring = call->ring;
    struct virtq *queue = &backend->queues[call->queue];
    struct virtq_layout layout = {
        .size = ring->size,
        .descriptors = from_frontend(backend, ring->descriptors),
        .available = from_frontend(backend, ring->available),
        .used = from_frontend(backend, ring->used),
    };

    if (ring->started || call->fds.count != 1)
        return error_set(err, "a queue is started twice, or with no descriptor");
    ring->kick_fd = fd_take(&call->fds.fds[0]);
    ring->started = true;
    backend->frozen = false;
    queue->event_index = backend->features & BIT(VIRTIO_RING_F_EVENT_IDX);
    virtq_start(queue, &layout, ring->base);
    backend->ops->start(backend, call->queue, ring->kick_fd);
    return 0;
}

static int stop_ring(struct call *call, struct error *err)
{
    struct virtq *queue = &call->backend->queues[call->queue];

    (void)err;
    if (call->ring->started) {
        call->ring->started = queue->running = false;
        call->backend->ops->stop(call->backend, call->queue);
        virtq_publish(queue);
        fd_close(&call->ring->kick_fd);
        call->ring->base = queue->next_available;
    }
    call->message.state.num = call->ring->base;
    call->message.size = sizeof(call->message.state);
    return 0;
}

static int set_ring_call(struct call *call, struct error *err)
{
    struct virtq *queue = &call->backend->queues[call->queue];

    (void)err;
    fd_close(&queue->call_fd);
    if (call->fds.count)
        queue->call_fd = fd_take(&call->fds.fds[0]);
    /* QEMU starts a queue first: an interrupt may have gone to the old descriptor. */
    if (call->ring->started && queue->call_fd >= 0)
        eventfd_write(queue->call_fd, 1);
    return 0;
}

static int freeze(struct call *call, struct error *err)
{
    (void)err;
    call->backend->frozen = true;
    return 0;
}

static int get_state(struct call *call, struct error *err)
{
    int socket = call->backend->socket, result = 0;
    struct buffer state = {0};

    call->backend->ops->save(call->backend, &state);
    call->message.flags = VHOST_USER_REPLY;
    call->message.size = sizeof(call->message.number);
    call->message.number = state.length;
    if (vhost_user_send(socket, &call->message, NULL, 0) < 0 ||
        fd_write_all(socket, buffer_bytes(&state), state.length) < 0)
        result = error_errno(err, "cannot send the state");
    buffer_free(&state);
    return result;
}

static int set_state(struct call *call, struct error *err)
{
    uint64_t size = call->message.number;
    struct buffer state = {0};
    int result;

    if (size > VHOST_USER_STATE_MAX ||
        fd_read_all(call->backend->socket, buffer_extend(&state, size), size) != (ssize_t)size)
        result = error_set(err, "the state is too large, or cut short");
    else
        result = call->backend->ops->load(call->backend, &state, err);
    buffer_free(&state);
    return result;
}

static int accept_as_is(struct call *call, struct error *err)
{
    (void)call, (void)err;
    return 0;
}

static const struct {
    int (*handle)(struct call *call, struct error *err);
    bool names_queue, answers;
} requests[VHOST_USER_REQUESTS] = {
    [VHOST_USER_GET_FEATURES] = {get_features, .answers = true},
    [VHOST_USER_SET_FEATURES] = {set_features},
    [VHOST_USER_SET_OWNER] = {accept_as_is},
    [VHOST_USER_RESET_OWNER] = {accept_as_is},
    [VHOST_USER_SET_MEM_TABLE] = {set_memory},
    [VHOST_USER_SET_VRING_NUM] = {set_ring_size, .names_queue = true},
    [VHOST_USER_SET_VRING_ADDR] = {set_ring_addresses, .names_queue = true},
    [VHOST_USER_SET_VRING_BASE] = {set_ring_base, .names_queue = true},
    [VHOST_USER_GET_VRING_BASE] = {stop_ring, .names_queue = true, .answers = true},
    [VHOST_USER_SET_VRING_KICK] = {start_ring, .names_queue = true},
    [VHOST_USER_SET_VRING_CALL] = {set_ring_call, .names_queue = true},
    [VHOST_USER_SET_VRING_ERR] = {accept_as_is},
    [VHOST_USER_GET_PROTOCOL_FEATURES] = {get_protocol_features, .answers = true},
    [VHOST_USER_SET_PROTOCOL_FEATURES] = {accept_as_is},
    /* Front ends disable only the spare queues of a multiqueue device, and we have none. */
    [VHOST_USER_SET_VRING_ENABLE] = {accept_as_is},
    [VHOST_USER_GET_CONFIG] = {get_config, .answers = true},
    [VHOST_USER_FREEZE] = {freeze},
    [VHOST_USER_GET_STATE] = {get_state},
    [VHOST_USER_SET_STATE] = {set_state},
};

static int dispatch(struct call *call, struct error *err)
{
    uint32_t request = call->message.request;

    if (request >= ARRAY_SIZE(requests) || !requests[request].handle)
        return error_set(err, "request %u is not supported", request);
    if (requests[request].names_queue) {
        /* Each of these payloads begins with the index. */
        call->queue = call->message.state.index & VHOST_USER_VRING_INDEX_MASK;
        if (call->queue >= call->backend->queue_count)
            return error_set(err, "there is no queue %u", call->queue);
        call->ring = &call->backend->rings[call->queue];
    }
    if (requests[request].handle(call, err) < 0)
        return -1;
    call->message.flags = VHOST_USER_REPLY;
    if (requests[request].answers &&
        vhost_user_send(call->backend->socket, &call->message, NULL, 0) < 0 && errno != EPIPE)
        return error_errno(err, "cannot answer");
    return 0;
}

void backend_init(struct backend *backend)
{
    for (unsigned i = 0; i < BACKEND_QUEUES_MAX; i++) {
        backend->queues[i] =
            (struct virtq){.name = backend->name, .memory = &backend->memory, .call_fd = -1};
        backend->rings[i] = (struct backend_ring){.kick_fd = -1};
    }
}

int backend_serve(struct backend *backend, struct error *err)
{
    for (;;) {
        struct call call = {.backend = backend};
        int got = vhost_user_receive(backend->socket, &call.message, &call.fds, MSG_DONTWAIT);

        if (got == 0 || (got < 0 && errno == EAGAIN))
            return -got;

        int result = got < 0 ? error_errno(err, "cannot receive") : dispatch(&call, err);
        fd_list_close(&call.fds);
        if (result < 0)
            return error_wrap(err, "%s: vhost-user", backend->name);
    }
}
