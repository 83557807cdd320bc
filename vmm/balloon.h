/*
 * virtio-balloon (virtio 1.2, 5.5) for its free page reporting alone: memory that the guest frees
 * goes back to the host. It never inflates. A guest that lies loses only its own data.
 */
#pragma once

#include "virtio/mmio.h"
#include "vmm/ram.h"

struct balloon {
    struct mmio mmio;
    const struct ram *ram;
    struct virtq reports;
};

void balloon_init(struct balloon *balloon, const struct ram *ram, int call_fd);
