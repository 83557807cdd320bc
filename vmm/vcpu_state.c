#include "vmm/vcpu_state.h"

#include <asm/processor-flags.h>
#include <string.h>

#define MSR_TSC 0x10
#define MSR_MISC_ENABLE 0x1a0
#define MSR_DEBUG_CONTROL 0x1d9
#define MSR_MTRR_DEFAULT_TYPE 0x2ff
#define MSR_PERF_CAPABILITIES 0x345
#define MSR_TSC_DEADLINE 0x6e0
#define EFER_SVM_ENABLED BIT(12)
#define MISC_FAST_STRINGS BIT(0)
#define MTRR_ALL_WRITE_BACK (BIT(11) | 6)

#define PART(name, field)                                                                          \
    {                                                                                              \
        KVM_GET_##name, KVM_SET_##name, "KVM_GET_" #name, "KVM_SET_" #name,                        \
            offsetof(struct vcpu_state, field)                                                     \
    }

/*
 * Reading the activity delivers a pending INIT, which changes the rest. The LAPIC needs the base
 * from the special registers, and setting the general ones drops a pending exception.
 */
static const struct part {
    unsigned long get, set;
    const char *get_name, *set_name;
    size_t offset;
} parts[] = {
    PART(MP_STATE, activity), PART(SREGS, special),      PART(REGS, registers),
    PART(DEBUGREGS, debug),   PART(XCRS, xcrs),          PART(XSAVE, xsave),
    PART(LAPIC, lapic),       PART(VCPU_EVENTS, events),
};

int vcpu_state_list_msrs(int kvm, struct vcpu_msr_list *list, struct error *err)
{
    list->count = VCPU_MSRS_MAX - 1; /* leaves room for the deadline */
    return kvm_call(kvm, KVM_GET_MSR_INDEX_LIST, list, err);
}

static bool read_msr(int vcpu, uint32_t index, uint64_t *value)
{
    struct vcpu_msrs one;

    one.count = 1;
    one.entries[0] = (struct kvm_msr_entry){.index = index};
    if (ioctl(vcpu, KVM_GET_MSRS, &one) != 1)
        return false;
    *value = one.entries[0].data;
    return true;
}

static void add_msr(struct vcpu_msrs *msrs, uint32_t index, uint64_t value)
{
    msrs->entries[msrs->count++] = (struct kvm_msr_entry){.index = index, .data = value};
}

/* KVM stops at the first that it refuses, without failing. Some cannot be set even to their value.
 */
static int write_msrs(int vcpu, const struct vcpu_msrs *msrs, struct error *err)
{
    struct vcpu_msrs rest;

    for (uint32_t done = 0; done < msrs->count; done++) {
        uint64_t value;

        rest.count = msrs->count - done;
        memcpy(rest.entries, msrs->entries + done, rest.count * sizeof(*rest.entries));

        int written = kvm_call(vcpu, KVM_SET_MSRS, &rest, err);
        if (written < 0)
            return -1;
        done += (uint32_t)written;
        if (done < msrs->count && (!read_msr(vcpu, msrs->entries[done].index, &value) ||
                                   value != msrs->entries[done].data))
            return error_set(err, "KVM refused MSR %#x", msrs->entries[done].index);
    }
    return 0;
}

int vcpu_state_init(int vcpu, struct error *err)
{
    struct vcpu_msrs msrs;
    uint64_t misc = 0;

    msrs.count = 0;
    read_msr(vcpu, MSR_MISC_ENABLE, &misc);
    add_msr(&msrs, MSR_MISC_ENABLE, misc | MISC_FAST_STRINGS);
    add_msr(&msrs, MSR_MTRR_DEFAULT_TYPE, MTRR_ALL_WRITE_BACK);
    return write_msrs(vcpu, &msrs, err);
}

/*
 * The guest is offered neither Hyper-V, branch records nor performance counters, and VMX's MSRs
 * only describe the host. Writing these would set KVM up for them, leave a line in the host's log
 * at each start, or be refused by a later KVM, which no longer takes an earlier one's default for a
 * feature that CPUID hides.
 */
static bool is_unused(uint32_t index)
{
    return index == MSR_DEBUG_CONTROL || index == MSR_PERF_CAPABILITIES ||
           (index >= 0x480 && index <= 0x493) || (index >= 0x40000000 && index <= 0x400001ff);
}

static void save_msrs(int vcpu, const struct vcpu_msr_list *list, struct vcpu_msrs *msrs)
{
    uint64_t value;

    msrs->count = 0;
    for (const uint32_t *index = list->indices; index < list->indices + list->count; index++)
        if (*index != MSR_TSC_DEADLINE && !is_unused(*index) && read_msr(vcpu, *index, &value))
            add_msr(msrs, *index, value);
    /*
     * The deadline goes last, as it counts from the TSC. It reads as 0 once it has passed, when its
     * interrupt may not have reached the LAPIC that was saved: one too many does no harm.
     */
    if (read_msr(vcpu, MSR_TSC_DEADLINE, &value) && (value || read_msr(vcpu, MSR_TSC, &value)))
        add_msr(msrs, MSR_TSC_DEADLINE, value);
}

int vcpu_state_save(int vcpu, const struct vcpu_msr_list *list, struct vcpu_state *state,
                    struct error *err)
{
    for (const struct part *part = parts; part < parts + ARRAY_SIZE(parts); part++)
        if (kvm_named_call(vcpu, part->get, part->get_name, (uintptr_t)state + part->offset, err))
            return -1;
    /* Both bits are also set while the guest's own guest runs, whose registers these then are. */
    if (state->special.cr4 & X86_CR4_VMXE || state->special.efer & EFER_SVM_ENABLED)
        return error_set(err, "a virtual machine is running inside it: end that first, or use "
                              "`agentvm-kvm pause`");
    save_msrs(vcpu, list, &state->msrs);
    return 0;
}

int vcpu_state_unpin_tsc(int vcpu, struct error *err)
{
    struct vcpu_msrs msrs;

    msrs.count = 0;
    add_msr(&msrs, MSR_TSC, BIT(62));
    return write_msrs(vcpu, &msrs, err);
}

int vcpu_state_restore(int vcpu, const struct vcpu_state *state, struct error *err)
{
    if (state->msrs.count > VCPU_MSRS_MAX)
        return error_set(err, "a vCPU has too many MSRs");
    for (const struct part *part = parts; part < parts + ARRAY_SIZE(parts); part++)
        if (kvm_named_call(vcpu, part->set, part->set_name, (uintptr_t)state + part->offset, err))
            return -1;
    return write_msrs(vcpu, &state->msrs, err);
}
