/* Leaves and fields are those of Intel's SDM, volume 2A, and AMD's APM, volume 3, appendix E. */
#include "vmm/cpuid.h"

#include <asm/kvm_para.h>

#define LEAF_FEATURES 0x1
#define LEAF_CACHES 0x4
#define LEAF_MORE_FEATURES 0x7
#define LEAF_COUNTERS 0xa
#define LEAF_TOPOLOGY 0xb
#define LEAF_XSAVE 0xd
#define LEAF_TILES 0x1d
#define LEAF_TILE_MULTIPLIER 0x1e
#define LEAF_TOPOLOGY_V2 0x1f
#define LEAF_AMD_FEATURES 0x80000001
#define LEAF_POWER 0x80000007
#define LEAF_AMD_SIZES 0x80000008
#define LEAF_AMD_SVM 0x8000000a
#define LEAF_AMD_CACHES 0x8000001d
#define LEAF_AMD_TOPOLOGY 0x8000001e
#define LEAF_AMD_COUNTERS 0x80000022
#define LEAF_AMD_TOPOLOGY_V2 0x80000026

#define VENDOR_INTEL 0x756e6547 /* "Genu" */

#define ECX_VMX BIT(5)
#define ECX_PDCM BIT(15)
#define ECX_TSC_DEADLINE BIT(24)
#define ECX_HYPERVISOR BIT(31)
#define EDX_HTT BIT(28)
#define ECX7_SHADOW_STACK BIT(7)
#define EDX7_IBT BIT(20)
#define EDX7_AMX (BIT(22) | BIT(24) | BIT(25))
#define EAX7_1_AMX BIT(21)
#define EDX7_1_AMX BIT(8)
#define XSTATE_TILES (BIT(17) | BIT(18))
#define XSTATE_CET (BIT(11) | BIT(12))
#define POWER_EDX_INVARIANT_TSC BIT(8)
#define AMD_ECX_CMP_LEGACY BIT(1)
#define AMD_ECX_SVM BIT(2)
#define AMD_ECX_COUNTERS BIT(23)

#define LEVEL_THREAD 1
#define LEVEL_CORE 2

/* Asynchronous page faults are left out: those in flight could not be saved. */
#define KVM_FEATURES                                                                               \
    (BIT(KVM_FEATURE_CLOCKSOURCE2) | BIT(KVM_FEATURE_CLOCKSOURCE_STABLE_BIT) |                     \
     BIT(KVM_FEATURE_NOP_IO_DELAY) | BIT(KVM_FEATURE_PV_EOI) | BIT(KVM_FEATURE_PV_UNHALT) |        \
     BIT(KVM_FEATURE_STEAL_TIME) | BIT(KVM_FEATURE_PV_TLB_FLUSH) | BIT(KVM_FEATURE_PV_SEND_IPI) |  \
     BIT(KVM_FEATURE_PV_SCHED_YIELD))

struct topology {
    uint32_t index, cpus;
    uint32_t id_bits; /* of an APIC id, that tell cores apart */
    bool intel;
};

static void set_field(uint32_t *word, unsigned high, unsigned low, uint32_t value)
{
    uint32_t mask = (uint32_t)(BIT(high + 1) - BIT(low));

    *word = (*word & ~mask) | (value << low & mask);
}

/*
 * Performance counters are surface that a sandbox does not need. AMX and
 * CET have state beyond what KVM_GET_XSAVE saves. An invariant TSC is a promise for the life of the
 * guest, which the host cannot make: see CLOCK_WORD in vm.c.
 */
static void hide_features(struct kvm_cpuid_entry2 *entry)
{
    switch (entry->function) {
    case LEAF_FEATURES:
        entry->ecx = (entry->ecx & ~ECX_PDCM) | ECX_TSC_DEADLINE | ECX_HYPERVISOR;
        break;
    case LEAF_MORE_FEATURES:
        entry->eax &= entry->index == 1 ? ~EAX7_1_AMX : UINT32_MAX;
        entry->ecx &= entry->index == 0 ? ~ECX7_SHADOW_STACK : UINT32_MAX;
        entry->edx &= entry->index == 0 ? ~(EDX7_AMX | EDX7_IBT) : ~EDX7_1_AMX;
        break;
    case LEAF_XSAVE:
        entry->eax &= entry->index == 0 ? ~XSTATE_TILES : UINT32_MAX;
        entry->ecx &= entry->index == 1 ? ~XSTATE_CET : UINT32_MAX;
        break;
    case LEAF_AMD_FEATURES:
        entry->ecx &= ~AMD_ECX_COUNTERS;
        break;
    case LEAF_POWER:
        entry->edx &= ~POWER_EDX_INVARIANT_TSC;
        break;
    case KVM_CPUID_FEATURES:
        entry->eax &= KVM_FEATURES;
        break;
    case LEAF_COUNTERS:
    case LEAF_TILES:
    case LEAF_TILE_MULTIPLIER:
    case LEAF_AMD_COUNTERS:
    case LEAF_AMD_TOPOLOGY_V2:
        entry->eax = entry->ebx = entry->ecx = entry->edx = 0;
        break;
    default:
        break;
    }
}

/* A core has its first two levels to itself. */
static void set_cache_sharing(struct kvm_cpuid_entry2 *entry, uint32_t sharers)
{
    uint32_t level = entry->eax >> 5 & 7;

    set_field(&entry->eax, 25, 14, level > 2 ? sharers - 1 : 0);
}

static void set_topology(struct kvm_cpuid_entry2 *entry, const struct topology *topology)
{
    uint32_t ids = 1U << topology->id_bits;
    bool several = topology->cpus > 1;

    switch (entry->function) {
    case LEAF_FEATURES:
        set_field(&entry->ebx, 31, 24, topology->index);
        set_field(&entry->ebx, 23, 16, topology->intel ? ids : topology->cpus);
        entry->edx = (entry->edx & ~EDX_HTT) | (several ? EDX_HTT : 0);
        break;
    case LEAF_CACHES:
        if (entry->eax) {
            set_field(&entry->eax, 31, 26, ids - 1);
            set_cache_sharing(entry, ids);
        }
        break;
    case LEAF_AMD_FEATURES:
        if (!topology->intel)
            entry->ecx = (entry->ecx & ~AMD_ECX_CMP_LEGACY) | (several ? AMD_ECX_CMP_LEGACY : 0);
        break;
    case LEAF_AMD_SIZES:
        entry->ecx = topology->intel ? 0 : topology->id_bits << 12 | (topology->cpus - 1);
        break;
    case LEAF_AMD_CACHES:
        set_cache_sharing(entry, topology->cpus);
        break;
    case LEAF_AMD_TOPOLOGY: /* the APIC id; the core, with one thread; the one node */
        entry->eax = entry->ebx = topology->index;
        entry->ecx = 0;
        break;
    default:
        break;
    }
}

static void add_levels(struct cpuid *guest, uint32_t leaf, const struct topology *topology)
{
    const struct kvm_cpuid_entry2 levels[] = {
        {.eax = 0, .ebx = 1, .ecx = LEVEL_THREAD << 8},
        {.eax = topology->id_bits, .ebx = topology->cpus, .ecx = LEVEL_CORE << 8},
        {.eax = 0},
    };

    for (uint32_t i = 0; i < ARRAY_SIZE(levels); i++) {
        struct kvm_cpuid_entry2 *entry = &guest->entries[guest->count++];

        *entry = levels[i];
        entry->function = leaf;
        entry->index = i;
        entry->flags = KVM_CPUID_FLAG_SIGNIFCANT_INDEX;
        entry->ecx |= i;
        entry->edx = topology->index;
    }
}

void cpuid_build(struct cpuid *guest, const struct cpuid *host, unsigned index, unsigned cpus)
{
    const struct kvm_cpuid_entry2 *vendor = cpuid_find(host, 0, 0);
    struct topology topology = {index, cpus, .intel = vendor->ebx == VENDOR_INTEL};

    while (1U << topology.id_bits < cpus)
        topology.id_bits++;
    guest->count = guest->padding = 0;
    for (uint32_t i = 0; i < host->count; i++) {
        struct kvm_cpuid_entry2 entry = host->entries[i];

        if (entry.function == LEAF_TOPOLOGY || entry.function == LEAF_TOPOLOGY_V2)
            continue;
        hide_features(&entry);
        set_topology(&entry, &topology);
        guest->entries[guest->count++] = entry;
    }
    if (vendor->eax >= LEAF_TOPOLOGY)
        add_levels(guest, LEAF_TOPOLOGY, &topology);
    if (vendor->eax >= LEAF_TOPOLOGY_V2)
        add_levels(guest, LEAF_TOPOLOGY_V2, &topology);
}

const struct kvm_cpuid_entry2 *cpuid_find(const struct cpuid *table, uint32_t leaf,
                                          uint32_t subleaf)
{
    for (const struct kvm_cpuid_entry2 *entry = table->entries;
         entry < table->entries + table->count; entry++)
        if (entry->function == leaf &&
            (entry->index == subleaf || !(entry->flags & KVM_CPUID_FLAG_SIGNIFCANT_INDEX)))
            return entry;
    return NULL;
}

static struct kvm_cpuid_entry2 answer(const struct cpuid *table, uint32_t leaf, uint32_t subleaf)
{
    const struct kvm_cpuid_entry2 *entry = cpuid_find(table, leaf, subleaf);

    return entry ? *entry : (struct kvm_cpuid_entry2){0};
}

bool cpuid_can_virtualize(const struct cpuid *table)
{
    return answer(table, LEAF_FEATURES, 0).ecx & ECX_VMX ||
           answer(table, LEAF_AMD_FEATURES, 0).ecx & AMD_ECX_SVM;
}

void cpuid_hide_virtualization(struct cpuid *table)
{
    for (struct kvm_cpuid_entry2 *entry = table->entries; entry < table->entries + table->count;
         entry++) {
        if (entry->function == LEAF_FEATURES)
            entry->ecx &= ~ECX_VMX;
        if (entry->function == LEAF_AMD_FEATURES)
            entry->ecx &= ~AMD_ECX_SVM;
        if (entry->function == LEAF_AMD_SVM)
            entry->eax = entry->ebx = entry->ecx = entry->edx = 0;
    }
}

struct cpuid_identity cpuid_identify(const struct cpuid *guest)
{
    struct kvm_cpuid_entry2 basic = answer(guest, LEAF_FEATURES, 0);
    struct kvm_cpuid_entry2 more = answer(guest, LEAF_MORE_FEATURES, 0);
    struct kvm_cpuid_entry2 amd = answer(guest, LEAF_AMD_FEATURES, 0);

    /* Leaf 7's EDX is left out: microcode updates add to it, and take no instruction away. */
    return (struct cpuid_identity){{answer(guest, 0, 0).ebx, basic.eax, basic.ecx, basic.edx,
                                    more.ebx, more.ecx, answer(guest, LEAF_MORE_FEATURES, 1).eax,
                                    answer(guest, LEAF_XSAVE, 0).eax,
                                    answer(guest, LEAF_XSAVE, 1).eax, amd.ecx, amd.edx,
                                    answer(guest, KVM_CPUID_FEATURES, 0).eax}};
}
