/* The host's ports that lead into the guest. */
#pragma once

#include "supervisor/net/crossings.h"
#include "supervisor/vsock.h"

#define FORWARD_IDLE_MS 60000 /* after which a UDP client is forgotten */

struct listeners {
    struct crossings *crossings;
    struct vsock *vsock;
    TAILQ_HEAD(bound_ports, bound_port) ports;
    unsigned count;
    bool begun;
    bool are_mirrors; /* of a container's servers: they see their clients, and keep them when they
                         close */
    void (*guest_wanted)(struct listeners *listeners);
};

void forwards_init(struct listeners *listeners, struct crossings *crossings, struct vsock *vsock);
/* Binds the port. */
const struct port *forwards_add(struct listeners *listeners, const struct forward *spec,
                                struct pool *pool, struct error *err);
/* Binds those of `wanted` that are not bound yet, or else none of them. */
int forwards_add_missing(struct listeners *listeners, struct forwards wanted, struct error *err);
/* Closes all others, and ends their clients. */
void forwards_keep_only(struct listeners *listeners, struct forwards wanted);
/* Both of those, but a port that cannot be had is only logged. */
void forwards_mirror(struct listeners *listeners, struct forwards wanted);
/*
 * Closes those that `text` means, as for forward_is_meant, and lists them in `removed`. `twins`
 * gets the open ones that were asked for in the same words as one of those.
 */
void forwards_remove(struct listeners *listeners, const char *text, struct pool *pool,
                     struct forwards *removed, struct forwards *twins);

/* Until this is called, connections wait in the backlog. */
void forwards_begin(struct listeners *listeners);
/* They wait there again. `wanted`, unless it is NULL, hears of that, and must hold them anew. */
void forwards_hold(struct listeners *listeners, void (*wanted)(struct listeners *listeners));

struct ports forwards_describe(const struct listeners *listeners, struct pool *pool);
