#include "virtio/frontend.h"

#include <assert.h>
#include <string.h>

#include "virtio/vhost_user.h"

static int tell(struct frontend *frontend, struct vhost_user_message *message, const int *fds,
                unsigned count, struct error *err)
{
    if (vhost_user_send(frontend->socket, message, fds, count) < 0)
        return error_errno(err, "cannot reach the device");
    return 0;
}

/* `fd` may be NULL. */
static int tell_number(struct frontend *frontend, uint32_t request, uint64_t number, const int *fd,
                       struct error *err)
{
    struct vhost_user_message message = {
        .request = request, .size = sizeof(number), .number = number};

    return tell(frontend, &message, fd, fd ? 1 : 0, err);
}

static int tell_state(struct frontend *frontend, uint32_t request, unsigned index, unsigned value,
                      struct error *err)
{
    struct vhost_user_message message = {
        .request = request, .size = sizeof(message.state), .state = {index, value}};

    return tell(frontend, &message, NULL, 0, err);
}

/* Replaces `message` with an answer of exactly `size` bytes. */
static int ask(struct frontend *frontend, struct vhost_user_message *message, size_t size,
               struct error *err)
{
    uint32_t request = message->request;

    if (tell(frontend, message, NULL, 0, err) < 0)
        return -1;

    int got = vhost_user_receive(frontend->socket, message, NULL, 0);
    if (got <= 0)
        return error_code(err, got ? errno : EPIPE, "the device did not answer");
    if (message->request != request || !(message->flags & VHOST_USER_REPLY) ||
        message->size != size)
        return error_set(err, "the device gave a wrong answer to request %u", request);
    return 0;
}

int frontend_connect(struct frontend *frontend, int socket, struct error *err)
{
    struct vhost_user_message message = {.request = VHOST_USER_GET_FEATURES};

    frontend->socket = socket;
    if (ask(frontend, &message, sizeof(message.number), err) < 0)
        return -1;
    frontend->features = message.number & ~BIT(VHOST_USER_F_PROTOCOL_FEATURES);
    frontend->has_protocol_features = message.number & BIT(VHOST_USER_F_PROTOCOL_FEATURES);
    if (frontend->has_protocol_features) {
        message = (struct vhost_user_message){.request = VHOST_USER_GET_PROTOCOL_FEATURES};
        if (ask(frontend, &message, sizeof(message.number), err) < 0 ||
            tell_number(frontend, VHOST_USER_SET_PROTOCOL_FEATURES,
                        message.number & BIT(VHOST_USER_PROTOCOL_F_CONFIG), NULL, err) < 0)
            return -1;
    }
    message = (struct vhost_user_message){.request = VHOST_USER_SET_OWNER};
    return tell(frontend, &message, NULL, 0, err);
}

int frontend_get_config(struct frontend *frontend, void *config, uint32_t size, struct error *err)
{
    struct vhost_user_message message = {.request = VHOST_USER_GET_CONFIG,
                                         .size = VHOST_USER_CONFIG_SIZE(size),
                                         .config = {.size = size}};

    assert(size <= VHOST_USER_CONFIG_MAX);
    if (ask(frontend, &message, message.size, err) < 0)
        return -1;
    memcpy(config, message.config.bytes, size);
    return 0;
}

int frontend_start(struct frontend *frontend, uint64_t features, const struct guest_memory *memory,
                   struct error *err)
{
    struct vhost_user_message table = {.request = VHOST_USER_SET_MEM_TABLE,
                                       .size = VHOST_USER_MEMORY_SIZE(memory->count),
                                       .memory = {.count = memory->count}};
    int fds[GUEST_REGIONS_MAX] = {0};

    for (unsigned i = 0; i < memory->count; i++) {
        const struct guest_region *region = &memory->regions[i];

        table.memory.regions[i] = (struct vhost_user_region){
            region->start.value, region->size, (uintptr_t)region->host, region->offset};
        fds[i] = region->fd;
    }
    if (frontend->has_protocol_features)
        features |= BIT(VHOST_USER_F_PROTOCOL_FEATURES);
    if (tell_number(frontend, VHOST_USER_SET_FEATURES, features, NULL, err) < 0)
        return -1;
    return tell(frontend, &table, fds, memory->count, err);
}

int frontend_start_queue(struct frontend *frontend, const struct guest_memory *memory,
                         const struct frontend_queue *queue, struct error *err)
{
    unsigned index = queue->index;
    struct vhost_user_message addresses = {
        .request = VHOST_USER_SET_VRING_ADDR,
        .size = sizeof(addresses.addresses),
        .addresses = {
            .index = index,
            .desc_user_addr = (uintptr_t)guest_memory_at(memory, queue->layout.descriptors, 1),
            .avail_user_addr = (uintptr_t)guest_memory_at(memory, queue->layout.available, 1),
            .used_user_addr = (uintptr_t)guest_memory_at(memory, queue->layout.used, 1),
        }};

    if (tell_state(frontend, VHOST_USER_SET_VRING_NUM, index, queue->layout.size, err) < 0 ||
        tell_state(frontend, VHOST_USER_SET_VRING_BASE, index, queue->next_available, err) < 0 ||
        tell(frontend, &addresses, NULL, 0, err) < 0 ||
        tell_number(frontend, VHOST_USER_SET_VRING_CALL, index, &queue->call_fd, err) < 0 ||
        tell_number(frontend, VHOST_USER_SET_VRING_KICK, index, &queue->kick_fd, err) < 0)
        return -1;
    if (!frontend->has_protocol_features)
        return 0;
    return tell_state(frontend, VHOST_USER_SET_VRING_ENABLE, index, 1, err);
}

int frontend_stop_queue(struct frontend *frontend, unsigned index, struct error *err)
{
    struct vhost_user_message message = {.request = VHOST_USER_GET_VRING_BASE,
                                         .size = sizeof(message.state),
                                         .state = {.index = index}};

    return ask(frontend, &message, sizeof(message.state), err) < 0 ? -1
                                                                   : (uint16_t)message.state.num;
}

int frontend_freeze(struct frontend *frontend, struct error *err)
{
    return tell_number(frontend, VHOST_USER_FREEZE, 0, NULL, err);
}

int frontend_get_state(struct frontend *frontend, struct buffer *state, struct error *err)
{
    struct vhost_user_message message = {.request = VHOST_USER_GET_STATE};

    if (ask(frontend, &message, sizeof(message.number), err) < 0)
        return -1;

    size_t size = message.number;
    if (size > VHOST_USER_STATE_MAX ||
        fd_read_all(frontend->socket, buffer_extend(state, size), size) != (ssize_t)size)
        return error_set(err, "the device's state is too large, or cut short");
    return 0;
}

int frontend_set_state(struct frontend *frontend, const void *state, size_t size, struct error *err)
{
    if (tell_number(frontend, VHOST_USER_SET_STATE, size, NULL, err) < 0)
        return -1;
    if (fd_write_all(frontend->socket, state, size) < 0)
        return error_errno(err, "cannot reach the device");
    return 0;
}
