/* agentvm-vmm, once its VM is built: it can run, save and restore that VM, and no more. */
#include <fcntl.h>
#include <signal.h>

#include "base/kvm_api.h"
#include "seccomp/policy.h"

#define KVM(request) ALLOW_IF(ioctl, ARG_INT_IS(1, KVM_##request))
#define KVM_STATE(part) KVM(GET_##part), KVM(SET_##part)

static const struct policy_rule rules[] = {
    KVM(RUN),
    KVM(IRQ_LINE),      /* the serial port */
    KVM(KVMCLOCK_CTRL), /* pausing */
    ALLOW_IF(tgkill, ARG_INT_IS(2, SIGURG)),

    KVM_STATE(REGS), /* the kernel's entry, and snapshots */
    KVM_STATE(SREGS),
    KVM_STATE(MSRS),
    KVM_STATE(DEBUGREGS),
    KVM_STATE(XCRS),
    KVM_STATE(XSAVE),
    KVM_STATE(LAPIC),
    KVM_STATE(VCPU_EVENTS),
    KVM_STATE(MP_STATE),
    KVM_STATE(TSC_KHZ),
    KVM_STATE(IRQCHIP),
    KVM_STATE(CLOCK),
    KVM(PRE_FAULT_MEMORY),

    ALLOW(pread64), /* the kernel's file and snapshots */
    ALLOW(pwrite64),
    ALLOW(lseek),
    ALLOW_IF(fallocate, ARG_INT_IS(1, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE)), /* balloon */

    /* With many threads, malloc looks in /sys and /proc, and does without. */
    REFUSE(openat, EACCES),

    /* Its sockets are connected streams and sequenced packets, which take no other address. */
    ALLOW(sendmsg),
    ALLOW(sendto),
    ALLOW(recvmsg),
};

const struct policy policy_vmm = POLICY(rules);
