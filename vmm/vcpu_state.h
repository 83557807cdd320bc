/* A vCPU's registers, to and from a snapshot. KVM checks what it is given. */
#pragma once

#include "vmm/kvm.h"

#define VCPU_MSRS_MAX 255 /* KVM takes no more in one call */

/* A struct kvm_msr_list: those that KVM says are worth saving. */
struct vcpu_msr_list {
    uint32_t count;
    uint32_t indices[VCPU_MSRS_MAX];
};

/* A struct kvm_msrs. */
struct vcpu_msrs {
    uint32_t count, padding;
    struct kvm_msr_entry entries[VCPU_MSRS_MAX];
};

struct vcpu_state {
    struct kvm_mp_state activity;
    struct kvm_regs registers;
    struct kvm_sregs special;
    struct kvm_debugregs debug;
    struct kvm_xcrs xcrs;
    uint32_t xsave[sizeof(struct kvm_xsave) / sizeof(uint32_t)];
    struct kvm_lapic_state lapic;
    struct kvm_vcpu_events events;
    struct vcpu_msrs msrs;
};

int vcpu_state_list_msrs(int kvm, struct vcpu_msr_list *list, struct error *err);

/* Sets what firmware would have, before a boot. */
int vcpu_state_init(int vcpu, struct error *err);

/* Refuses while the guest has VT-x or AMD-V switched on: KVM then holds state that this lacks. */
int vcpu_state_save(int vcpu, const struct vcpu_msr_list *list, struct vcpu_state *state,
                    struct error *err);

/*
 * Call it on one vCPU, before any is restored. KVM takes a TSC within a second of the last one set
 * to mean "the same", and before Linux 6.7 a new vCPU's 0 counts as set. A guest that was saved in
 * its first second, as at the ready point, would see its TSC go back. This sets one that is far
 * off.
 */
int vcpu_state_unpin_tsc(int vcpu, struct error *err);
int vcpu_state_restore(int vcpu, const struct vcpu_state *state, struct error *err);
