/*
 * The VMM's end of vhost-user, which the test driver uses too. Only queries and stops wait for an
 * answer, so a device starts without a round trip. Answers are checked: the back end may be lying.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "virtio/virtq.h"

struct frontend {
    int socket;
    uint64_t features; /* offered by the device, once connected */
    bool has_protocol_features;
};

int frontend_connect(struct frontend *frontend, int socket, struct error *err);
int frontend_get_config(struct frontend *frontend, void *config, uint32_t size, struct error *err);

/* Tells the device the accepted features, and shares the memory with it. */
int frontend_start(struct frontend *frontend, uint64_t features, const struct guest_memory *memory,
                   struct error *err);

struct frontend_queue {
    unsigned index;
    struct virtq_layout layout; /* must lie in `memory` */
    uint16_t next_available;
    int kick_fd, call_fd;
};

int frontend_start_queue(struct frontend *frontend, const struct guest_memory *memory,
                         const struct frontend_queue *queue, struct error *err);
/* Returns once the device has let go of the queue, with the index of the next chain to take. */
int frontend_stop_queue(struct frontend *frontend, unsigned index, struct error *err);

/* For snapshots: freeze, stop the queues, and get the state. Set it before a new device starts. */
int frontend_freeze(struct frontend *frontend, struct error *err);
/* Appends it to `state`. */
int frontend_get_state(struct frontend *frontend, struct buffer *state, struct error *err);
int frontend_set_state(struct frontend *frontend, const void *state, size_t size,
                       struct error *err);
