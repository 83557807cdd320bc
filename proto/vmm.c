#include "proto/vmm.h"

#include <cpuid.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"

#define CPUID_1_ECX_VMX BIT(5)
#define CPUID_80000001_ECX_SVM BIT(2)

static bool cpu_can_virtualize(void)
{
    unsigned eax, ebx, ecx, edx;

    __cpuid(1, eax, ebx, ecx, edx);
    if (ecx & CPUID_1_ECX_VMX)
        return true;
    __cpuid(0x80000001, eax, ebx, ecx, edx);
    return ecx & CPUID_80000001_ECX_SVM;
}

int vmm_open_kvm(struct error *err)
{
    if (!cpu_can_virtualize())
        return error_set(err, "this CPU offers neither VT-x nor AMD-V: switch it on in the "
                              "firmware, or, in a VM, ask for nested virtualization");

    int kvm = open("/dev/kvm", O_RDWR | O_CLOEXEC);
    if (kvm >= 0 && ioctl(kvm, KVM_GET_API_VERSION, 0) == KVM_API_VERSION)
        return kvm;
    if (kvm >= 0) {
        close(kvm);
        return error_set(err, "/dev/kvm does not answer as KVM: is something mounted over it?");
    }
    if (errno == ENOENT || errno == ENODEV || errno == ENXIO)
        return error_set(err, "there is no /dev/kvm: run `sudo modprobe kvm_intel` or `sudo "
                              "modprobe kvm_amd`, or give a container `--device /dev/kvm`");
    if (errno == EACCES)
        return error_set(err, "you may not open /dev/kvm: run `sudo usermod -aG kvm $USER`, then "
                              "log in again");
    return error_errno(err, "cannot open /dev/kvm");
}

int vmm_send_event(enum vmm_event_kind kind, uint64_t built, const char *text)
{
    struct vmm_event event = {.kind = kind, .built = built, .sent = built ? clock_ns() : 0};

    snprintf(event.text, sizeof(event.text), "%.*s", (int)sizeof(event.text) - 1, text);
    return fd_send(VMM_FD_CONTROL, &event, sizeof(event), NULL, 0, 0);
}
