/* COM1: a 16450 that only sends, and is never busy. It carries the kernel's log. */
#pragma once

#include "base/util.h"

#define SERIAL_PORT 0x3f8
#define SERIAL_PORTS 8
#define SERIAL_IRQ 4

/* All that a snapshot holds of it. Any content is safe. */
struct serial_state {
    uint8_t registers[SERIAL_PORTS]; /* as last written */
    uint8_t divisor[2];
    uint8_t interrupting;
};

struct serial {
    int output;
    struct serial_state state;
    size_t length;
    char line[256];
};

uint8_t serial_read(struct serial *serial, unsigned offset);
/* Returns whether to raise the interrupt. */
bool serial_write(struct serial *serial, unsigned offset, uint8_t value);
/* Writes out a line that has not ended. */
void serial_flush(struct serial *serial);
