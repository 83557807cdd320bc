/* What CPUID tells the guest: the host's CPU, as one package of single-threaded cores. No I/O. */
#pragma once

#include <linux/kvm.h>

#include "base/util.h"

#define CPUID_ENTRIES_MAX 256 /* as in KVM */
#define CPUID_ENTRIES_ADDED 6 /* the most that cpuid_build adds to the host's */

/* A struct kvm_cpuid2. */
struct cpuid {
    uint32_t count, padding;
    struct kvm_cpuid_entry2 entries[CPUID_ENTRIES_MAX];
};

/* Whether the table has VT-x or AMD-V. */
bool cpuid_can_virtualize(const struct cpuid *table);
/* Takes both out. Nested virtualization is much surface, which few sandboxes need. */
void cpuid_hide_virtualization(struct cpuid *table);

/* The table of vCPU `index` of `cpus`. `host` is from KVM_GET_SUPPORTED_CPUID. */
void cpuid_build(struct cpuid *guest, const struct cpuid *host, unsigned index, unsigned cpus);

/* The answer to that leaf and subleaf, or NULL. */
const struct kvm_cpuid_entry2 *cpuid_find(const struct cpuid *table, uint32_t leaf,
                                          uint32_t subleaf);

/* The model and the features, on which a running guest relies. Alike on all of a host's cores. */
struct cpuid_identity {
    uint32_t words[12];
};

struct cpuid_identity cpuid_identify(const struct cpuid *guest);
