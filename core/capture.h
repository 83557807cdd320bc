/* Feeding a command from memory, and keeping a bounded part of its output. */
#pragma once

#include "core/execution.h"

struct capture {
    const void *input; /* what is still to be sent */
    size_t input_size;
    size_t head, tail; /* so many bytes of each output's start, and so many of its end */
    uint64_t deadline; /* by clock_ns, or 0 for none */

    /* Standard output and error. They begin zeroed, and need capture_free even after a failure. */
    struct captured {
        char *bytes; /* with a NUL after them */
        size_t size, capacity;
        uint64_t omitted; /* after the head */
    } outputs[2];
};

/*
 * Moves all three streams at once, until the command's outcome has come, and returns that. At the
 * deadline it fails with the code EAGAIN, with the output so far, and another call goes on.
 */
const struct reply *capture_run(struct capture *capture, struct execution *execution,
                                struct pool *pool, struct error *err);
void capture_free(struct capture *capture);
#define AUTO_CAPTURE __attribute__((cleanup(capture_free)))
