/* Tells the kernel of its CPUs and interrupt lines, at far less cost than ACPI would. */
#pragma once

#define MPTABLE_IRQS                                                                               \
    16 /* each is wired to the I/O APIC's pin of the same number, edge-triggered                   \
        */

/* `page` is the zeroed guest page at LAYOUT_MP_TABLE, which has room for 190 CPUs. */
void mptable_write(void *page, unsigned cpus);
