#include <elf.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "boot/layout.h"
#include "boot/loader.h"
#include "tests/unit/unit.h"

#define LOAD_AT (16 * MIB)
#define RAM_SIZE (32 * MIB)

struct elf_file {
    Elf64_Ehdr header;
    Elf64_Phdr part;
    char code[2 * GUEST_PAGE];
};

static const struct elf_file good_elf = {
    .header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64},
               .e_type = ET_EXEC,
               .e_machine = EM_X86_64,
               .e_entry = LOAD_AT,
               .e_phoff = offsetof(struct elf_file, part),
               .e_phentsize = sizeof(Elf64_Phdr),
               .e_phnum = 1},
    .part = {.p_type = PT_LOAD,
             .p_offset = offsetof(struct elf_file, code),
             .p_vaddr = 0xffffffff81000000,
             .p_paddr = LOAD_AT,
             .p_filesz = sizeof(good_elf.code),
             .p_memsz = MIB},
    .code = "kernel",
};

static int file_of(const void *bytes, size_t size)
{
    int fd = memfd_create("file", 0);

    assert_int_equal(write(fd, bytes, size), size);
    return fd;
}

static void expect_refusal(const void *bytes, size_t size, const char *why)
{
    AUTO_CLOSE int fd = file_of(bytes, size);
    struct kernel_file kernel;
    struct error err;

    assert_int_equal(kernel_file_read(fd, &kernel, &err), -1);
    if (!strstr(err.text, why))
        fail_msg("'%s' does not say '%s'", err.text, why);
}

#define EXPECT_ELF_REFUSAL(field, value, why)                                                      \
    do {                                                                                           \
        struct elf_file file = good_elf;                                                           \
        file.field = value;                                                                        \
        expect_refusal(&file, sizeof(file), why);                                                  \
    } while (0)

TEST(a_foreign_or_malformed_elf_file_is_refused_with_the_reason)
{
    expect_refusal("", 0, "neither");
    expect_refusal(&good_elf, 20, "truncated");
    expect_refusal(&good_elf, sizeof(good_elf) - 1, "truncated");
    EXPECT_ELF_REFUSAL(header.e_machine, EM_AARCH64, "x86-64");
    EXPECT_ELF_REFUSAL(header.e_type, ET_DYN, "not a Linux kernel");
    EXPECT_ELF_REFUSAL(header.e_phnum, KERNEL_SEGMENTS_MAX + 1, "not a Linux kernel");
    EXPECT_ELF_REFUSAL(header.e_phnum, 0, "not a Linux kernel");
    EXPECT_ELF_REFUSAL(header.e_phoff, UINT64_MAX, "truncated");
    EXPECT_ELF_REFUSAL(header.e_entry, LOAD_AT + MIB, "not a Linux kernel");
    EXPECT_ELF_REFUSAL(part.p_vaddr, LOAD_AT, "not a Linux kernel");
    EXPECT_ELF_REFUSAL(part.p_offset, UINT64_MAX, "truncated");
    EXPECT_ELF_REFUSAL(part.p_paddr, LAYOUT_BOOT_PARAMS, "outside");
    EXPECT_ELF_REFUSAL(part.p_memsz, UINT64_MAX, "outside");
    EXPECT_ELF_REFUSAL(part.p_memsz, 1, "outside");
}

TEST(a_bzimage_is_entered_past_its_32_bit_code_unless_it_is_cut_short)
{
    struct boot_params file[2] = {{.hdr = {.header = 0x53726448,
                                           .version = 0x020f,
                                           .xloadflags = XLF_KERNEL_64,
                                           .setup_sects = 7,
                                           .syssize = GUEST_PAGE / 16,
                                           .pref_address = LOAD_AT,
                                           .init_size = MIB}}};
    AUTO_CLOSE int fd = file_of(file, sizeof(file));
    struct kernel_file kernel;

    assert_int_equal(kernel_file_read(fd, &kernel, NULL), 0);
    assert_int_equal(kernel.entry, LOAD_AT + 0x200);
    assert_int_equal(kernel.end, LOAD_AT + MIB);
    expect_refusal(file, sizeof(file) - 16, "truncated");
    file[0].hdr.xloadflags = 0;
    expect_refusal(file, sizeof(file), "64-bit entry");
}

static int load(char *ram, uint64_t size, unsigned cpus, struct error *err)
{
    AUTO_CLOSE int kernel_fd = file_of(&good_elf, sizeof(good_elf));
    AUTO_CLOSE int initramfs = file_of("cpio", 4);
    struct guest_memory memory = {2,
                                  {{GPA(0), size, ram, -1, 0}, {GPA(4 * GIB), GIB, NULL, -1, 0}}};
    struct kernel_file kernel;

    assert_int_equal(kernel_file_read(kernel_fd, &kernel, err), 0);
    return loader_load(&(struct loader){&memory, cpus, "quiet", &kernel, kernel_fd, initramfs},
                       err);
}

static uint8_t sum(const char *bytes, size_t size)
{
    uint8_t total = 0;

    while (size--)
        total += (uint8_t)*bytes++;
    return total;
}

TEST(the_kernel_finds_its_initramfs_words_memory_and_cpus)
{
    AUTO_FREE char *ram = must_alloc(RAM_SIZE);
    const struct boot_params *params = (void *)(ram + LAYOUT_BOOT_PARAMS);
    const char *table = ram + LAYOUT_MP_TABLE + 16;

    assert_int_equal(load(ram, RAM_SIZE, 64, NULL), 0);
    assert_string_equal(ram + LOAD_AT, "kernel");
    assert_string_equal(ram + params->hdr.cmd_line_ptr, "quiet");
    assert_true(params->hdr.ramdisk_image >= LOAD_AT + MIB);
    assert_string_equal(ram + params->hdr.ramdisk_image, "cpio");
    assert_int_equal(params->e820_entries, 3);
    assert_int_equal(params->e820_table[1].addr + params->e820_table[1].size, RAM_SIZE);
    assert_int_equal(params->e820_table[2].addr, 4 * GIB);

    assert_int_equal(sum(ram + LAYOUT_MP_TABLE, 16), 0);
    assert_int_equal(sum(table, *(const uint16_t *)(table + 4)), 0);
    assert_int_equal(table[44 + 63 * 20 + 1], 63);
}

TEST(too_little_memory_is_named_as_the_cause)
{
    AUTO_FREE char *ram = must_alloc(LOAD_AT + MIB);
    struct error err;

    assert_int_equal(load(ram, LOAD_AT + MIB, 1, &err), -1);
    assert_string_equal(err.text, "it needs a --memory of more than 17M");
}

int main(void)
{
    return unit_run(NULL, NULL);
}
