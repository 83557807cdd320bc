/* Calls to KVM (Documentation/virt/kvm/api.rst), which name themselves when they fail. */
#pragma once

#include <sys/ioctl.h>
#include <unistd.h>

#include "base/error.h"
#include "base/kvm_api.h"

static inline int kvm_named_call(int fd, unsigned long request, const char *name,
                                 uintptr_t argument, struct error *err)
{
    int result = (int)TEMP_FAILURE_RETRY(ioctl(fd, request, argument));

    return result < 0 ? error_errno(err, "%s failed", name) : result;
}

#define kvm_call(fd, request, argument, err)                                                       \
    kvm_named_call(fd, request, #request, (uintptr_t)(argument), err)

/* An edge on one of the lines of boot/mptable.h. */
static inline void kvm_pulse(int vm, unsigned irq)
{
    ioctl(vm, KVM_IRQ_LINE, &(struct kvm_irq_level){.irq = irq, .level = 1});
    ioctl(vm, KVM_IRQ_LINE, &(struct kvm_irq_level){.irq = irq, .level = 0});
}
