/* Does what firmware and a boot loader would, so that the first instruction is the kernel's. */
#pragma once

#include <linux/kvm.h>

#include "boot/kernel_file.h"
#include "virtio/memory.h"

struct loader {
    const struct guest_memory *memory; /* its first region begins at 0 */
    unsigned cpus;
    const char *command_line;
    const struct kernel_file *kernel;
    int kernel_fd, initramfs_fd;
};

/* Writes the kernel, the initramfs and all tables to memory. */
int loader_load(const struct loader *loader, struct error *err);

/* Turns the first CPU's registers, as they are after a reset, into those of the 64-bit entry. */
void loader_set_registers(const struct kernel_file *kernel, struct kvm_regs *registers,
                          struct kvm_sregs *special);
