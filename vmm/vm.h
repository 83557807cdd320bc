/* The machine, put together: KVM's interrupt controllers, RAM, vCPUs, and what their exits reach.
 */
#pragma once

#include "vmm/bus.h"
#include "vmm/paravirt.h"
#include "vmm/serial.h"
#include "vmm/vcpu.h"
#include "vmm/vcpu_state.h"

struct vm {
    /* Set before vm_start. It runs on a vCPU's thread, and returns only from VMM_READY. */
    void (*report)(enum vmm_event_kind kind, const char *text);

    int fd;
    uint64_t shape;
    struct ram ram;
    struct vcpus vcpus;
    struct vcpu_msr_list msr_list;
    struct bus bus;
    pthread_mutex_t port_lock; /* for the two below */
    struct serial serial;
    struct paravirt paravirt;
};

/* All that needs /dev/kvm. It reads nothing but `setup`, so it may come before confinement. */
int vm_create(struct vm *vm, int kvm, const struct vmm_setup *setup, struct error *err);

/* The error does not name the kernel's file. */
int vm_load(struct vm *vm, int kernel, int initramfs, const char *command_line, struct error *err);

int vm_start(struct vm *vm, struct error *err);
/* After a pause or a save. */
int vm_resume(struct vm *vm, struct error *err);
