#include "vmm/vcpu.h"

#include <signal.h>
#include <sys/mman.h>

/* Seccomp cannot tell whom a signal is for. Any other process ignores this one. */
#define KICK_SIGNAL SIGURG
#define THREAD_STACK_SIZE (256 * KIB)

static int create_one(struct vcpu *vcpu, int vm, unsigned index, size_t run_size,
                      const struct cpuid *cpuid, struct error *err)
{
    vcpu->fd = kvm_call(vm, KVM_CREATE_VCPU, index, err);
    if (vcpu->fd < 0)
        return -1;
    vcpu->run = mmap(NULL, run_size, PROT_READ | PROT_WRITE, MAP_SHARED, vcpu->fd, 0);
    if (vcpu->run == MAP_FAILED)
        return error_errno(err, "cannot map a vCPU");
    return kvm_call(vcpu->fd, KVM_SET_CPUID2, cpuid, err);
}

int vcpus_create(struct vcpus *vcpus, int kvm, int vm, const struct vmm_setup *setup,
                 struct error *err)
{
    unsigned count = setup->cpus;
    struct cpuid host, guest;
    int run_size = kvm_call(kvm, KVM_GET_VCPU_MMAP_SIZE, 0, err);

    host.count = CPUID_ENTRIES_MAX - CPUID_ENTRIES_ADDED;
    if (run_size < 0 || kvm_call(kvm, KVM_GET_SUPPORTED_CPUID, &host, err) < 0)
        return -1;
    if (setup->nested && !cpuid_can_virtualize(&host))
        return error_set(err, "--nested: this host's KVM does not allow it: load kvm_intel or "
                              "kvm_amd with nested=1");
    if (!setup->nested)
        cpuid_hide_virtualization(&host);
    pthread_mutex_init(&vcpus->lock, NULL);
    pthread_cond_init(&vcpus->changed, NULL);
    vcpus->count = count;
    for (unsigned i = 0; i < count; i++) {
        vcpus->items[i].all = vcpus;
        cpuid_build(&guest, &host, i, count);
        if (i == 0)
            vcpus->identity = cpuid_identify(&guest);
        if (create_one(&vcpus->items[i], vm, i, (size_t)run_size, &guest, err) < 0)
            return -1;
    }
    return 0;
}

static void park_while_paused(struct vcpu *vcpu)
{
    struct vcpus *vcpus = vcpu->all;

    pthread_mutex_lock(&vcpus->lock);
    if (vcpus->paused) {
        ioctl(vcpu->fd, KVM_KVMCLOCK_CTRL, 0); /* or the guest takes the gap for a lock-up */
        vcpus->parked++;
        pthread_cond_broadcast(&vcpus->changed);
        while (vcpus->paused)
            pthread_cond_wait(&vcpus->changed, &vcpus->lock);
        vcpus->parked--;
    }
    vcpu->run->immediate_exit = 0;
    pthread_mutex_unlock(&vcpus->lock);
}

/*
 * KVM gives up on a device access that comes amid the delivery of an interrupt or exception. Newer
 * kernels tell that on AMD-V by the event's type alone, which QEMU's model of the processor
 * leaves set after a delivery. Where KVM itself holds no event, the instruction can be run again.
 * A guest that earns the error with a software interrupt, which KVM does not show, merely spins.
 */
static bool is_false_alarm(const struct vcpu *vcpu)
{
    struct kvm_vcpu_events events;

    return vcpu->run->exit_reason == KVM_EXIT_INTERNAL_ERROR &&
           vcpu->run->internal.suberror == KVM_INTERNAL_ERROR_DELIVERY_EV &&
           ioctl(vcpu->fd, KVM_GET_VCPU_EVENTS, &events) == 0 && !events.exception.injected &&
           !events.interrupt.injected && !events.nmi.injected;
}

/* It parks only after EINTR: KVM finishes the instruction of the last exit on the way there. */
static void *run_vcpu(void *argument)
{
    struct vcpu *vcpu = argument;
    struct error err;
    int result = 0;

    while (result >= 0) {
        if (ioctl(vcpu->fd, KVM_RUN, 0) == 0)
            result = is_false_alarm(vcpu) ? 0 : vcpu->all->exited(vcpu->all, vcpu->run, &err);
        else if (errno == EINTR)
            park_while_paused(vcpu);
        else if (errno != EAGAIN) /* which says that this CPU has just been woken to boot */
            result = error_errno(&err, "KVM_RUN failed");
    }
    vcpu->all->failed(vcpu->all, &err);
    return NULL;
}

static void kicked(int signal)
{
    (void)signal;
}

int vcpus_start(struct vcpus *vcpus, struct error *err)
{
    pthread_attr_t attributes;
    int failure = 0;

    sigaction(KICK_SIGNAL, &(struct sigaction){.sa_handler = kicked, .sa_flags = SA_RESTART}, NULL);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
    pthread_mutex_lock(&vcpus->lock); /* vcpus_interrupt needs every thread */
    for (unsigned i = 0; i < vcpus->count && !failure; i++)
        failure = pthread_create(&vcpus->items[i].thread, &attributes, run_vcpu, &vcpus->items[i]);
    pthread_mutex_unlock(&vcpus->lock);
    return failure ? error_code(err, failure, "cannot start a vCPU's thread") : 0;
}

void vcpus_interrupt(struct vcpus *vcpus)
{
    pthread_mutex_lock(&vcpus->lock);
    vcpus->paused = true;
    for (unsigned i = 0; i < vcpus->count; i++) {
        vcpus->items[i].run->immediate_exit = 1;
        pthread_kill(vcpus->items[i].thread, KICK_SIGNAL);
    }
    pthread_mutex_unlock(&vcpus->lock);
}

void vcpus_pause(struct vcpus *vcpus)
{
    vcpus_interrupt(vcpus);
    pthread_mutex_lock(&vcpus->lock);
    while (vcpus->parked < vcpus->count)
        pthread_cond_wait(&vcpus->changed, &vcpus->lock);
    pthread_mutex_unlock(&vcpus->lock);
}

void vcpus_resume(struct vcpus *vcpus)
{
    pthread_mutex_lock(&vcpus->lock);
    vcpus->paused = false;
    pthread_cond_broadcast(&vcpus->changed);
    pthread_mutex_unlock(&vcpus->lock);
}
