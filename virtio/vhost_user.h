/* The messages of vhost-user, as QEMU's docs/interop/vhost-user.rst lays them out. */
#pragma once

#include <linux/vhost_types.h>

#include "base/error.h"
#include "base/fd.h"
#include "virtio/memory.h"

enum vhost_user_request {
    VHOST_USER_GET_FEATURES = 1,
    VHOST_USER_SET_FEATURES = 2,
    VHOST_USER_SET_OWNER = 3,
    VHOST_USER_RESET_OWNER = 4,
    VHOST_USER_SET_MEM_TABLE = 5,
    VHOST_USER_SET_VRING_NUM = 8,
    VHOST_USER_SET_VRING_ADDR = 9,
    VHOST_USER_SET_VRING_BASE = 10,
    VHOST_USER_GET_VRING_BASE = 11,
    VHOST_USER_SET_VRING_KICK = 12,
    VHOST_USER_SET_VRING_CALL = 13,
    VHOST_USER_SET_VRING_ERR = 14,
    VHOST_USER_GET_PROTOCOL_FEATURES = 15,
    VHOST_USER_SET_PROTOCOL_FEATURES = 16,
    VHOST_USER_SET_VRING_ENABLE = 18,
    VHOST_USER_GET_CONFIG = 24,
    /* Our own, for snapshots. A state's size is the message's number, and its bytes follow. */
    VHOST_USER_FREEZE = 120, /* the stops that follow are no reset */
    VHOST_USER_GET_STATE,
    VHOST_USER_SET_STATE,
    VHOST_USER_REQUESTS,
};

#define VHOST_USER_VERSION 1
#define VHOST_USER_VERSION_MASK 3
#define VHOST_USER_REPLY BIT(2)

#define VHOST_USER_F_PROTOCOL_FEATURES 30
#define VHOST_USER_PROTOCOL_F_CONFIG 9
#define VHOST_USER_VRING_INDEX_MASK 0xff
#define VHOST_USER_CONFIG_MAX 256
#define VHOST_USER_STATE_MAX GIB /* the file server, with as many nodes as it allows */

struct vhost_user_region {
    uint64_t guest_address, size, user_address, offset;
};

struct vhost_user_memory {
    uint32_t count, padding;
    struct vhost_user_region regions[GUEST_REGIONS_MAX];
};

struct vhost_user_config {
    uint32_t offset, size, flags;
    uint8_t bytes[VHOST_USER_CONFIG_MAX];
};

struct vhost_user_message {
    uint32_t unsent; /* aligns the payload, which follows a header of 12 bytes */
    uint32_t request, flags, size;
    union {
        uint64_t number;
        struct vhost_vring_state state;
        struct vhost_vring_addr addresses;
        struct vhost_user_memory memory;
        struct vhost_user_config config;
    };
};

#define VHOST_USER_HEADER_SIZE 12
#define VHOST_USER_MEMORY_SIZE(count)                                                              \
    (offsetof(struct vhost_user_memory, regions) + (count) * sizeof(struct vhost_user_region))
#define VHOST_USER_CONFIG_SIZE(size) (offsetof(struct vhost_user_config, bytes) + (size))

static inline int vhost_user_send(int socket, struct vhost_user_message *message, const int *fds,
                                  unsigned count)
{
    message->flags |= VHOST_USER_VERSION;
    return fd_send(socket, (char *)message + offsetof(struct vhost_user_message, request),
                   VHOST_USER_HEADER_SIZE + message->size, fds, count, 0);
}

/*
 * Returns 1, or 0 if the peer has gone, or -1 with errno. `flags` apply to the first byte alone.
 * What the payload does not fill is zero.
 */
static inline int vhost_user_receive(int socket, struct vhost_user_message *message,
                                     struct fd_list *fds, int flags)
{
    char *header = (char *)message + offsetof(struct vhost_user_message, request);

    *message = (struct vhost_user_message){.config = {0}};
    ssize_t got = fd_receive(socket, header, VHOST_USER_HEADER_SIZE, fds, flags);
    if (got <= 0)
        return (int)got;

    ssize_t rest = VHOST_USER_HEADER_SIZE - got;
    if (fd_read_all(socket, header + got, (size_t)rest) == rest &&
        (message->flags & VHOST_USER_VERSION_MASK) == VHOST_USER_VERSION &&
        message->size <= sizeof(*message) - offsetof(struct vhost_user_message, number) &&
        fd_read_all(socket, header + VHOST_USER_HEADER_SIZE, message->size) == message->size)
        return 1;
    errno = EPROTO;
    return -1;
}
