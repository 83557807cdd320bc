/* KVM's interface, with what the headers of the oldest system that builds this lack. */
#pragma once

#include <linux/kvm.h>

#ifndef KVM_PRE_FAULT_MEMORY /* of Linux 6.11 */
struct kvm_pre_fault_memory {
    __u64 gpa, size, flags, padding[5];
};
#define KVM_PRE_FAULT_MEMORY _IOWR(KVMIO, 0xd5, struct kvm_pre_fault_memory)
#endif
