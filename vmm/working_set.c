#include "vmm/working_set.h"

#include <sys/mman.h>

#include "proto/vmm.h"
#include "vmm/kvm.h"

static bool is_in_ram(const struct ram *ram, struct vmm_page_run run)
{
    return run.offset <= ram->size && run.size <= ram->size - run.offset;
}

/* KVM can since Linux 6.11. Before that, each page still costs the guest one exit. */
static bool map_for_guest(int vcpu, struct vmm_page_run run)
{
    struct kvm_pre_fault_memory range = {.gpa = ram_address_of(run.offset).value, .size = run.size};

    return ioctl(vcpu, KVM_PRE_FAULT_MEMORY, &range) == 0;
}

void working_set_map(const struct ram *ram, int vcpu, int file)
{
    static struct vmm_page_run runs[VMM_WORKING_SET_MAX];
    ssize_t size = pread(file, runs, sizeof(runs), 0);
    size_t count = size > 0 ? (size_t)size / sizeof(*runs) : 0;

    /* The copies come first: making one drops whatever KVM has mapped in its block. */
    for (size_t i = 0; i < count; i++)
        if (!is_in_ram(ram, runs[i]) ||
            madvise(ram->host + runs[i].offset, runs[i].size, MADV_POPULATE_WRITE) < 0)
            return;
    for (size_t i = 0; i < count && map_for_guest(vcpu, runs[i]);)
        i++;
}
