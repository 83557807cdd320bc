/*
 * Plays the guest against any vhost-user back end, with no VM: for tests, fuzzers and benchmarks.
 * A failure, or a wait of over DRIVER_PATIENCE_S, ends the program with a message.
 */
#pragma once

#include <sys/types.h>

#include "proto/devices.h"
#include "virtio/frontend.h"

#define DRIVER_PATIENCE_S 60
#define DRIVER_QUEUES_MAX 3

struct driver_queue {
    struct vring ring;
    struct vring_desc *tables; /* an indirect table for each head */
    void **tokens;
    uint16_t *chain_lengths;
    uint16_t *links; /* our own copy of each descriptor's `next` */
    uint16_t free_head, free_count;
    uint16_t next_available, kicked_available, next_used;
    int kick_fd, call_fd;
};

struct driver {
    struct frontend frontend;
    struct guest_memory memory; /* one region */
    uint64_t allocated;
    uint64_t features; /* negotiated */
    unsigned queue_count;
    struct driver_queue queues[DRIVER_QUEUES_MAX];
};

struct driver_options {
    uint64_t features; /* accepted if offered. Add VIRTQ_FEATURES, or those of them to be used */
    unsigned queue_count;
    unsigned queue_size;  /* 0: 256 */
    uint64_t memory_size; /* 0: 256 MiB */
};

/* Takes over the connected `socket`, negotiates, and starts every queue. */
void driver_open(struct driver *driver, int socket, const struct driver_options *options);
/* Stops every queue and starts it again empty, as a guest's reset does. */
void driver_reset(struct driver *driver);
void driver_close(struct driver *driver);

/* Zeroed guest memory, page-aligned if it is a page or more. It is never freed. */
void *driver_alloc(struct driver *driver, size_t size);
uint64_t driver_address(const struct driver *driver, const void *pointer);

/* Adds a chain of `readable` and then `writable` buffers in guest memory. `token` is not NULL. */
void driver_add(struct driver *driver, unsigned index, const struct iovec *buffers,
                unsigned readable, unsigned writable, void *token);
/* Shows the device what was added, and kicks it if it has asked for that. */
void driver_kick(struct driver *driver, unsigned index);
/* The token of the next used chain, or NULL with an interrupt on the queue's call_fd asked for. */
void *driver_poll(struct driver *driver, unsigned index, uint32_t *written);
void *driver_wait(struct driver *driver, unsigned index, uint32_t *written);
/* Add, kick and wait. Returns how much the device wrote. */
uint32_t driver_call(struct driver *driver, unsigned queue, const struct iovec *buffers,
                     unsigned readable, unsigned writable);

/*
 * Starts agentvm-devices (from the parent of this program's directory) with one device, under its
 * real confinement. `fd` is the device's disk or channel, and stays the caller's too.
 */
pid_t driver_spawn_device(enum devices_kind kind, uint32_t flags, int fd, int *vhost_socket);
/* Connects to the Unix socket of another back end, waiting for it to listen. */
int driver_connect(const char *path);

void driver_fail(const char *format, ...) PRINTF_LIKE(1) __attribute__((noreturn));
