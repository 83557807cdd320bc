/* The guest's CPUs: a thread for each, and stopping them all. */
#pragma once

#include <pthread.h>

#include "proto/vmm.h"
#include "vmm/cpuid.h"
#include "vmm/kvm.h"

struct vcpu {
    int fd;
    struct kvm_run *run;
    pthread_t thread;
    struct vcpus *all;
};

struct vcpus {
    /* Set before vcpus_start. They run on the vCPU's own thread. */
    int (*exited)(struct vcpus *vcpus, struct kvm_run *run, struct error *err);
    void (*failed)(struct vcpus *vcpus, const struct error *err);

    unsigned count;
    struct vcpu items[VMM_CPUS_MAX];
    struct cpuid_identity identity;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool paused;
    unsigned parked;
};

int vcpus_create(struct vcpus *vcpus, int kvm, int vm, const struct vmm_setup *setup,
                 struct error *err);
int vcpus_start(struct vcpus *vcpus, struct error *err);

/* Asks them to stop, without waiting. A vCPU may call it. */
void vcpus_interrupt(struct vcpus *vcpus);
/* Returns once each has stopped between two instructions, where its state can be saved. */
void vcpus_pause(struct vcpus *vcpus);
void vcpus_resume(struct vcpus *vcpus);
