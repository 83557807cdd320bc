#include <string.h>

#include "tests/unit/unit.h"
#include "vmm/cpuid.h"

#define SUB KVM_CPUID_FLAG_SIGNIFCANT_INDEX
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

/* Leaves of a Xeon w7-2475X (Sapphire Rapids), from the InstLatx64 collection of CPUID dumps. */
static const struct kvm_cpuid_entry2 intel[] = {
    {0x0, 0, 0, 0x20, 0x756e6547, 0x6c65746e, 0x49656e69},
    {0x1, 0, 0, 0x000806f8, 0x02800800, 0x7ffefbff, 0xbfebfbff},
    {0x4, 0, SUB, 0xfc004121, 0x02c0003f, 0x3f, 0},
    {0x4, 2, SUB, 0xfc004143, 0x03c0003f, 0x7ff, 0},
    {0x4, 3, SUB, 0xfc1fc163, 0x0380003f, 0x9fff, 4},
    {0x7, 0, SUB, 0x2, 0xf3bfbffb, 0xbb417fee, 0xffdd4430},
    {0xa, 0, 0, 0x08300805, 0, 0xf, 0x8604},
    {0xb, 0, SUB, 0x1, 0x2, 0x100, 2},
    {0xb, 1, SUB, 0x7, 0x28, 0x201, 2},
    {0xd, 0, SUB, 0x000602e7, 0x2b00, 0x2b00, 0},
    {0xd, 1, SUB, 0x1f, 0x2a80, 0xdd00, 0},
    {0x1d, 1, SUB, 0x04002000, 0x00080040, 0x10, 0},
    {0x1f, 0, SUB, 0x1, 0x2, 0x100, 2},
    {0x1f, 1, SUB, 0x7, 0x28, 0x201, 2},
    {0x80000001, 0, 0, 0, 0, 0x121, 0x2c100000},
    {0x80000007, 0, 0, 0, 0, 0, 0x100},
    {0x80000008, 0, 0, 0x3934, 0x200, 0, 0},
};

/* From KVM_GET_SUPPORTED_CPUID on a Zen 4 EPYC. */
static const struct kvm_cpuid_entry2 amd[] = {
    {0x0, 0, 0, 0x1c, 0x68747541, 0x444d4163, 0x69746e65},
    {0x1, 0, 0, 0xa10f11, 0x1020800, 0x81202000, 0x78bfbfd},
    {0xb, 0, SUB, 0, 0, 0, 1},
    {0xd, 0, SUB, 0xe7, 0x980, 0x980, 0},
    {0x80000001, 0, 0, 0xa10f11, 0x40000000, 0x400393, 0x23d3fbfd},
    {0x80000008, 0, 0, 0x3030, 0x50120005, 0x7001, 0},
    {0x8000001d, 0, SUB, 0x121, 0x1c0003f, 0x3f, 0},
    {0x8000001d, 3, SUB, 0x4163, 0x3c0003f, 0x7fff, 1},
    {0x8000001e, 0, 0, 0, 0, 0, 0},
    {0x40000001, 0, 0, 0x1007efb, 0, 0, 0},
};

static const struct {
    unsigned cpus, id_bits;
} sizes[] = {{1, 0}, {2, 1}, {3, 2}, {4, 2}, {6, 3}, {33, 6}, {64, 6}};

static struct cpuid guest;

static void build_from(const struct kvm_cpuid_entry2 *entries, size_t size, unsigned index,
                       unsigned cpus)
{
    struct cpuid host = {.count = size / sizeof(*entries)};

    memcpy(host.entries, entries, size);
    cpuid_hide_virtualization(&host);
    cpuid_build(&guest, &host, index, cpus);
    assert_true(guest.count <= host.count + CPUID_ENTRIES_ADDED);
}
#define BUILD(table, index, cpus) build_from(table, sizeof(table), index, cpus)

static struct kvm_cpuid_entry2 leaf(uint32_t number, uint32_t subleaf)
{
    const struct kvm_cpuid_entry2 *entry = cpuid_find(&guest, number, subleaf);

    assert_non_null(entry);
    return *entry;
}

static void expect_levels(uint32_t number, unsigned index, unsigned cpus, unsigned id_bits)
{
    const uint32_t levels[][4] = {
        {0, 1, 0x100, index}, {id_bits, cpus, 0x201, index}, {0, 0, 2, index}};

    for (unsigned i = 0; i < ARRAY_SIZE(levels); i++) {
        struct kvm_cpuid_entry2 level = leaf(number, i);

        assert_memory_equal(&level.eax, levels[i], sizeof(levels[i]));
    }
}

TEST(intel_is_one_package_of_single_threaded_cores)
{
    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
        unsigned cpus = sizes[i].cpus, ids = 1U << sizes[i].id_bits;

        BUILD(intel, cpus - 1, cpus);
        assert_int_equal(leaf(1, 0).ebx, (cpus - 1) << 24 | ids << 16 | 0x0800);
        assert_int_equal(leaf(1, 0).edx >> 28 & 1, cpus > 1);
        assert_int_equal(leaf(4, 2).eax, (ids - 1) << 26 | 0x143);
        assert_int_equal(leaf(4, 3).eax, (ids - 1) << 26 | (ids - 1) << 14 | 0x163);
        expect_levels(0xb, cpus - 1, cpus, sizes[i].id_bits);
        expect_levels(0x1f, cpus - 1, cpus, sizes[i].id_bits);
        assert_int_equal(leaf(0x80000008, 0).ecx, 0);
    }
}

TEST(amd_is_one_package_of_single_threaded_cores)
{
    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
        unsigned cpus = sizes[i].cpus;

        BUILD(amd, cpus - 1, cpus);
        assert_int_equal(leaf(1, 0).ebx, (cpus - 1) << 24 | cpus << 16 | 0x0800);
        assert_int_equal(leaf(0x80000001, 0).ecx >> 1 & 1, cpus > 1);
        assert_int_equal(leaf(0x80000008, 0).ecx, sizes[i].id_bits << 12 | (cpus - 1));
        assert_int_equal(leaf(0x8000001d, 0).eax, 0x121);
        assert_int_equal(leaf(0x8000001d, 3).eax, (cpus - 1) << 14 | 0x163);
        assert_int_equal(leaf(0x8000001e, 0).eax, cpus - 1);
        assert_int_equal(leaf(0x8000001e, 0).ebx, cpus - 1);
        expect_levels(0xb, cpus - 1, cpus, sizes[i].id_bits);
        assert_null(cpuid_find(&guest, 0x1f, 0));
    }
}

TEST(state_that_a_snapshot_cannot_hold_is_hidden_and_avx512_stays)
{
    BUILD(intel, 0, 1);
    assert_int_equal(leaf(7, 0).edx & (BIT(20) | BIT(22) | BIT(24) | BIT(25)), 0);
    assert_int_equal(leaf(7, 0).ecx & BIT(7), 0);
    assert_int_equal(leaf(7, 0).ebx, 0xf3bfbffb);
    assert_int_equal(leaf(0xd, 0).eax, 0x2e7);
    assert_int_equal(leaf(0x1d, 1).eax, 0);
    BUILD(amd, 0, 1);
    assert_int_equal(leaf(0x40000001, 0).eax & (BIT(4) | BIT(10) | BIT(14)), 0);
}

TEST(there_is_no_nested_virtualization_and_no_counter)
{
    BUILD(intel, 0, 1);
    assert_int_equal(leaf(1, 0).ecx & BIT(5), 0);
    assert_int_equal(leaf(1, 0).ecx & (BIT(24) | BIT(31)), BIT(24) | BIT(31));
    assert_int_equal(leaf(0xa, 0).eax, 0);
}

TEST(the_tsc_is_not_promised_to_be_invariant)
{
    BUILD(intel, 0, 1);
    assert_int_equal(leaf(0x80000007, 0).edx, 0);
}

TEST(the_identity_tells_models_apart_but_not_cores)
{
    struct cpuid_identity first, second, other;

    BUILD(intel, 0, 4);
    first = cpuid_identify(&guest);
    BUILD(intel, 3, 4);
    second = cpuid_identify(&guest);
    BUILD(amd, 0, 4);
    other = cpuid_identify(&guest);
    assert_memory_equal(&first, &second, sizeof(first));
    assert_memory_not_equal(&first, &other, sizeof(first));
}

int main(void)
{
    return unit_run(NULL, NULL);
}
