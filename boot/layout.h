/* The guest's physical address space. */
#pragma once

#include "base/util.h"

#define GUEST_PAGE (4 * KIB)

/* What the loader writes for the kernel, which copies all of it before it reuses the memory. */
#define LAYOUT_GDT 0x1000
#define LAYOUT_BOOT_PARAMS 0x2000
#define LAYOUT_COMMAND_LINE 0x3000
#define LAYOUT_SETUP_DATA 0x4000
#define LAYOUT_PAGE_TABLES 0x5000 /* three pages */
#define LAYOUT_STACK_TOP 0x9000

#define LAYOUT_LOW_END 0x9f000  /* from here to 1 MiB, a PC has no RAM */
#define LAYOUT_MP_TABLE 0xf0000 /* where a BIOS would be */
#define LAYOUT_KERNEL_MIN MIB
#define LAYOUT_KERNEL_END GIB /* the entry's page tables map this much */

#define LAYOUT_HOLE (3 * GIB) /* RAM that does not fit below goes on at LAYOUT_HOLE_END */
#define LAYOUT_VIRTIO 0xd0000000
#define LAYOUT_IOAPIC 0xfec00000
#define LAYOUT_LAPIC 0xfee00000
#define LAYOUT_IDENTITY_MAP 0xfffbc000 /* a page, then three, that KVM needs on Intel */
#define LAYOUT_TSS 0xfffbd000
#define LAYOUT_HOLE_END (4 * GIB)
