/*
 * A whole machine in a file: the image of RAM, the state of all else, and a trailer. Another VMM
 * wrote it, which its guest may have taken over, so it is read under confinement and checked.
 */
#pragma once

#include "vmm/vm.h"

/* The vCPUs are paused, and the devices are left so. Returns 1 if only the file failed, and the
 * guest can go on. */
int snapshot_save(struct vm *vm, int fd, struct error *err);

/* The VM is new. Returns 1 if the file is refused, and the VM is still new. */
int snapshot_restore(struct vm *vm, int fd, struct error *err);
