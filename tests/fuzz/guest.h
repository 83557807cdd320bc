/*
 * A guest for one real device, on the fuzzer's own thread. Its memory is the whole address space,
 * and each buffer a block of its own, so ASan sees any access beyond what was offered.
 */
#pragma once

#include "devices/device.h"
#include "tests/fuzz/fuzz.h"

struct guest_answer {
    unsigned queue;
    struct input request; /* as it was offered */
    const uint8_t *bytes;
    size_t room, written;
};

/* The target defines it. */
void guest_answered(const struct guest_answer *answer);

struct device *guest_create(const struct device_ops *ops, int fd);

/* Starts every queue, empty. Stopping waits for the device, and frees the chains. */
void guest_start(struct device *device);
void guest_stop(struct device *device);

/* Offers `request` and `room` writable bytes, each in two buffers that part at `cut`. */
void guest_offer(struct device *device, unsigned index, struct input request, size_t room,
                 size_t cut);
/* Lets the device work until it has nothing to do, and holds no more than `held` chains. */
void guest_settle(struct device *device, unsigned held);
