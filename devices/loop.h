/*
 * An event loop on one restricted io_uring. Each device has its own, and its own thread, so that
 * a slow disk never holds up a terminal and no device needs a lock.
 */
#pragma once

#include <liburing.h>

#include "base/error.h"

#define LOOP_NO_DEADLINE UINT64_MAX

struct loop {
    struct io_uring ring;
    bool has_second_processor;
    bool is_busy; /* the last wait was short, so it looks for work a while before it sleeps */
    unsigned spins_to_skip, spin_penalty;
};

/* One operation in flight. Embed it, and find the rest with container_of. */
struct loop_op {
    void (*complete)(struct loop_op *op, int result); /* a count, or a negative errno */
};

/* Edge-triggered readiness: `ready` is called again only after something new has happened. */
struct loop_watch {
    void (*ready)(struct loop_watch *watch, unsigned events);
    /* Optional. Follows loop_unwatch, when the ring has let go and the watch may be freed. */
    void (*ended)(struct loop_watch *watch);

    struct loop_op op;
    struct loop *loop;
    int fd;
    unsigned events;
    bool wanted, armed;
};

/*
 * Makes the ring, disabled, and restricted to `opcodes` and to what watches need. More than
 * `completions` at once are kept by the kernel, at some cost.
 */
int loop_init(struct loop *loop, const uint8_t *opcodes, size_t count, unsigned completions,
              struct error *err);
/* Enables the ring. From then on only the calling thread can use it. */
int loop_enter(struct loop *loop, struct error *err);

/* An entry to fill with io_uring_prep_*, submitted at the next turn. Never NULL. */
struct io_uring_sqe *loop_prepare(struct loop *loop, struct loop_op *op);
/* Has one of the ring's worker threads do it, if the host has a second processor. */
void loop_offload(struct loop *loop, struct io_uring_sqe *sqe);
/* The next wait sleeps at once: this turn has made work for others, who may need the processor. */
void loop_skip_spin(struct loop *loop);

void loop_watch(struct loop *loop, struct loop_watch *watch, int fd, unsigned events);
/* `ready` is not called after this, and the descriptor may be closed. */
void loop_unwatch(struct loop_watch *watch);

/* Submits, waits for a completion or until `deadline` (of clock_ns), and runs the completions. */
void loop_turn(struct loop *loop, uint64_t deadline);
