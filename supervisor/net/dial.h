/* Making one connected socket without waiting: directly, or as a tunnel through a proxy. */
#pragma once

#include "supervisor/net/resolver.h"
#include "supervisor/net/upstream.h"

#define DIAL_TIMEOUT_MS 60000
#define DIAL_PROXY_REPLY_MAX (16 * KIB)

/* Embed it zeroed, set the first two fields, and find the rest with container_of. */
struct dial {
    /* Called once, perhaps from within dial_start: with a socket to take over, or -1 and why. */
    void (*done)(struct dial *dial, int socket, const struct error *err);
    struct resolver *resolver; /* for a proxy's name */
    struct attempt *attempt;
};

/* `proxy` may be NULL. If it is not, the tunnel is to the remote's name, if it has one. */
void dial_start(struct dial *dial, const struct remote *remote, const struct upstream *proxy);
/* The callback will not be called. Harmless if nothing is being dialled. */
void dial_cancel(struct dial *dial);

/* Resets a TCP connection, or stops any other, for every process that holds the socket. */
void socket_sever(int socket);
/* Has the kernel probe a TCP peer after each silence of that length, and fail if it is dead. */
void socket_keep_alive(int socket, uint32_t idle_seconds);
