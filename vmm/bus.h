/*
 * The virtio devices. Once the guest has set up a vhost-user device, kicks and interrupts go
 * straight between KVM and the device process, and this process has no part in them.
 */
#pragma once

#include <pthread.h>

#include "proto/vmm.h"
#include "virtio/frontend.h"
#include "virtio/mmio.h"
#include "vmm/balloon.h"

#define BUS_DEVICES (VMM_DEVICES + 1) /* the balloon is the last */
#define BUS_FIRST_IRQ 5

struct bus_remote {
    struct mmio mmio;
    const struct guest_memory *memory;
    struct frontend frontend;
    bool introduced; /* its features and configuration are known */
    int kick_fds[MMIO_QUEUES_MAX];
    int call_fd;
};

struct bus {
    struct bus_remote remotes[VMM_DEVICES];
    struct balloon balloon;
    bool frozen;
    struct {
        pthread_mutex_t lock;
        struct mmio *mmio;
        int call_fd;
    } slots[BUS_DEVICES];
};

/* The vhost-user sockets are numbered on from `first_socket`. Waits for none of them. */
int bus_create(struct bus *bus, int vm, const struct ram *ram, int first_socket, struct error *err);

/* Appends the words by which Linux finds the devices. */
void bus_describe(char *command_line, size_t size);

/* Any address will do: where there is no device, a read gives ones. */
int bus_access(struct bus *bus, uint64_t address, void *data, uint32_t size, bool write,
               struct error *err);

/* These are for while no vCPU runs. */

struct bus_state {
    struct mmio_state registers[BUS_DEVICES];
    uint64_t sizes[VMM_DEVICES]; /* of what each device has to say itself */
};

/*
 * Stops the devices, once they have finished what is in flight: until bus_resume they change
 * nothing. Appends their own states to `own`.
 */
int bus_save(struct bus *bus, struct bus_state *state, struct buffer *own, struct error *err);
/*
 * After bus_save: appends a ram_range for all that the device process has been lent and may yet
 * touch, which is the rings and the buffers that wait in them.
 */
void bus_list_lent(const struct bus *bus, const struct ram *ram, struct buffer *ranges);
/* For devices that are new. `own` is NULL for a guest that has no stream and no share yet. */
int bus_restore(struct bus *bus, const struct bus_state *state, const char *own, struct error *err);
/* Follows either. */
int bus_resume(struct bus *bus, struct error *err);
