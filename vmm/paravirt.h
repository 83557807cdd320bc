/*
 * The I/O ports through which our own kernel helps with snapshots and huge pages. Its side is
 * boot/kernel/patches/0001-*. A guest that lies here harms only itself.
 */
#pragma once

#include "vmm/ram.h"

#define PARAVIRT_WORD "agentvm.ports"
#define PARAVIRT_IRQ 3           /* raised after a restore, so that the kernel reseeds */
#define PARAVIRT_RANGES_MAX 4096 /* a booted kernel has a few hundred. More are just copied */

/* Each is 32 bits wide. */
enum paravirt_port {
    PARAVIRT_FIRST = 0x520,   /* write: the first page frame of the next range */
    PARAVIRT_PRIVATE = 0x524, /* write: no device gets any of so many pages from now on */
    PARAVIRT_FREE = 0x528,    /* write: so many pages hold nothing, up to the ready point */
    PARAVIRT_READY = 0x52c,   /* read: whether a snapshot is wanted. Write: take it */
    PARAVIRT_RANDOM = 0x530,  /* read */
    PARAVIRT_IN_USE = 0x534,  /* write: the guest begins to use the block with this page frame */
    PARAVIRT_END = 0x538,
};

struct paravirt_range {
    struct ram_range range;
    bool is_private; /* or else free */
};

struct paravirt {
    const struct ram *ram;
    bool wants_ready, at_ready_point;
    uint32_t first;
    unsigned range_count;
    struct paravirt_range ranges[PARAVIRT_RANGES_MAX]; /* ascending, and apart */
};

/* `data` holds `count` values. */
void paravirt_read(struct paravirt *paravirt, uint16_t port, uint32_t *data, uint32_t count);
/* Serves a write to PARAVIRT_IN_USE. Unlike the rest, any number of vCPUs may call it at once. */
void paravirt_use_block(const struct paravirt *paravirt, uint32_t frame);
/* Serves the other writes. Returns whether the guest is at its ready point, and should be paused
 * there. */
bool paravirt_write(struct paravirt *paravirt, uint16_t port, uint32_t value);

void paravirt_add_range(struct paravirt *paravirt, struct paravirt_range range);
/* The guest goes on, so what was free may not stay so. */
void paravirt_resume(struct paravirt *paravirt);
