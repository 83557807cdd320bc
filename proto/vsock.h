/*
 * The channel between the vsock device and the supervisor: one vsock_message in each packet. The
 * device makes no socket, so the supervisor hands it one for each connection.
 */
#pragma once

#include <stdint.h>

#define VSOCK_GUEST_CID 3
#define VSOCK_CONNECTIONS_MAX 2048 /* each costs the device a descriptor, and up to 256 KiB */

enum vsock_port {
    VSOCK_PORT_LINK = 1,      /* on the host: proto/link.h */
    VSOCK_PORT_RELAY = 2,     /* forwarded ports */
    VSOCK_PORT_SSH_AGENT = 3, /* on the host: the frames of proto/relay.h, with no request */
    VSOCK_PORT_VISIT = 4,     /* in a container's guest: as the relay's, with a relay_visit */
};

enum vsock_kind {
    VSOCK_ASK,    /* from the device: the guest connects to `port` */
    VSOCK_ANSWER, /* to that `id`: with a non-blocking socket to accept, with none to refuse */
    VSOCK_DIAL,   /* with a non-blocking socket: connect it to the guest's `port` */
};

struct vsock_message {
    uint32_t kind;
    uint32_t id;
    uint32_t port;
};
