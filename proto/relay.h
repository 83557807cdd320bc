/*
 * A forwarded connection between the supervisor and init. Whichever accepted it opens a vsock
 * stream to the other's VSOCK_PORT_RELAY and sends a relay_request. After that, both send frames: a
 * uint32_t size and that many bytes, or RELAY_END for a half-close. A stream that stops without
 * RELAY_END stands for a refusal or a reset, for which vsock has no word of its own.
 */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/events.h"

#define RELAY_FRAME_MAX (64 * KIB) /* holds any datagram */
#define RELAY_END UINT32_MAX

struct relay_request {
    uint32_t address; /* in the guest, or 0 for wherever it has a server on the port */
    uint16_t port;
    uint16_t datagrams;
};

/* For a container's server, which is to see the client's real address. */
struct relay_visit {
    struct relay_request request;
    uint32_t client;
};

/* Copies between `near`, a socket of this side, and the frames of the stream `far`. */
struct relay {
    /* The owner sets these. `ended` must call relay_close. */
    void (*ended)(struct relay *relay, bool cleanly);
    bool datagrams;
    /* Optional. Takes what `far` sends, in the place of a `near` of -1. */
    void (*deliver)(struct relay *relay, const void *datagram, size_t size);
    /* Optional. The bytes that may still move, which many relays can share: see relay_resume. */
    struct relay_allowance {
        int64_t to_far, to_near;
    } * allowance;

    uint64_t sent_far, sent_near;
    struct event_watch near, far;
    struct buffer outgoing, incoming;
    uint32_t frame_left;
    bool near_ended, far_ended, near_full, cut_off;
};

/* Reads on from `*size` bytes. Returns 1 once the request is whole, 0 before, -1 if it never will.
 */
int relay_read_request(int far, void *request, size_t wanted, size_t *size);

/* Takes over both non-blocking sockets. `request` is NULL on the side that has read it. */
void relay_open(struct relay *relay, int near, int far, const struct relay_request *request);
/* Sends a frame that did not come from `near`. If `far` is far behind, it is dropped. */
void relay_send(struct relay *relay, const void *datagram, size_t size);
/* After the allowance has grown. */
void relay_resume(struct relay *relay);
/* Unless `cleanly`, both peers see a reset. */
void relay_close(struct relay *relay, bool cleanly);

/* Closes a socket so that its peer sees a reset. */
void relay_refuse(int *socket);
