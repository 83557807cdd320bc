/* The 64-bit boot protocol: Documentation/arch/x86/boot.rst. */
#include "boot/loader.h"

#include <asm/e820.h>
#include <asm/processor-flags.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "boot/layout.h"
#include "boot/mptable.h"

#define COMMAND_LINE_MAX 2048
#define LOADER_UNDEFINED 0xff
#define SEED_SIZE 32

#define PAGE_PRESENT_WRITABLE 0x3
#define PAGE_LARGE 0x80
#define TABLE_ENTRIES 512
#define EFER_LONG_MODE (BIT(8) | BIT(10)) /* enabled and active */

#define CODE_SELECTOR 0x10
#define DATA_SELECTOR 0x18
static const uint64_t gdt[] = {
    [CODE_SELECTOR / 8] = 0x00af9b000000ffff, /* flat, 64-bit */
    [DATA_SELECTOR / 8] = 0x00cf93000000ffff,
};

/* For the fixed addresses of the layout, which every machine has. */
static void *low_page(const struct loader *loader, uint64_t address)
{
    return guest_memory_at(loader->memory, GPA(address), GUEST_PAGE);
}

static int load_segment(const struct loader *loader, int fd, const struct kernel_segment *segment,
                        struct error *err)
{
    void *to = guest_memory_at(loader->memory, GPA(segment->address), segment->size);
    ssize_t got = pread(fd, to, segment->size, (off_t)segment->offset);

    if (got != (ssize_t)segment->size)
        return error_code(err, got < 0 ? errno : ENODATA, "it cannot be read");
    return 0;
}

static void write_page_tables(const struct loader *loader)
{
    uint64_t *top = low_page(loader, LAYOUT_PAGE_TABLES);
    uint64_t *upper = low_page(loader, LAYOUT_PAGE_TABLES + GUEST_PAGE);
    uint64_t *middle = low_page(loader, LAYOUT_PAGE_TABLES + 2 * GUEST_PAGE);

    top[0] = (LAYOUT_PAGE_TABLES + GUEST_PAGE) | PAGE_PRESENT_WRITABLE;
    upper[0] = (LAYOUT_PAGE_TABLES + 2 * GUEST_PAGE) | PAGE_PRESENT_WRITABLE;
    for (uint64_t i = 0; i < TABLE_ENTRIES; i++)
        middle[i] = i * 2 * MIB | PAGE_LARGE | PAGE_PRESENT_WRITABLE;
}

static void write_memory_map(const struct guest_memory *memory, struct boot_params *params)
{
    params->e820_table[params->e820_entries++] =
        (struct boot_e820_entry){0, LAYOUT_LOW_END, E820_RAM};
    for (const struct guest_region *region = memory->regions;
         region < memory->regions + memory->count; region++) {
        uint64_t start = MAX(region->start.value, LAYOUT_KERNEL_MIN);

        params->e820_table[params->e820_entries++] =
            (struct boot_e820_entry){start, region->start.value + region->size - start, E820_RAM};
    }
}

/* So that getrandom never waits in the guest, whatever the CPU offers. */
static int write_seed(const struct loader *loader, struct error *err)
{
    struct setup_data *seed = low_page(loader, LAYOUT_SETUP_DATA);

    seed->type = SETUP_RNG_SEED;
    seed->len = SEED_SIZE;
    return getrandom(seed->data, SEED_SIZE, 0) < 0 ? error_errno(err, "getrandom") : 0;
}

int loader_load(const struct loader *loader, struct error *err)
{
    const struct kernel_file *kernel = loader->kernel;
    off_t size = lseek(loader->initramfs_fd, 0, SEEK_END);

    if (size < 0)
        return error_errno(err, "cannot measure the initramfs");

    struct kernel_segment initramfs = {0, (uint64_t)size, roundup(kernel->end, GUEST_PAGE)};
    uint64_t needed = initramfs.address + initramfs.size;
    if (!guest_memory_at(loader->memory, GPA(0), needed))
        return error_set(err, "it needs a --memory of more than %luM", needed / MIB);
    for (unsigned i = 0; i < kernel->count; i++)
        if (load_segment(loader, loader->kernel_fd, &kernel->segments[i], err) < 0)
            return -1;
    if (load_segment(loader, loader->initramfs_fd, &initramfs, err) < 0)
        return error_wrap(err, "its initramfs");

    struct boot_params *params = low_page(loader, LAYOUT_BOOT_PARAMS);
    params->hdr = kernel->header;
    params->hdr.type_of_loader = LOADER_UNDEFINED;
    params->hdr.cmd_line_ptr = LAYOUT_COMMAND_LINE;
    params->hdr.ramdisk_image = (uint32_t)initramfs.address;
    params->hdr.ramdisk_size = (uint32_t)initramfs.size;
    params->hdr.setup_data = LAYOUT_SETUP_DATA;
    write_memory_map(loader->memory, params);
    strncpy(low_page(loader, LAYOUT_COMMAND_LINE), loader->command_line, COMMAND_LINE_MAX - 1);
    memcpy(low_page(loader, LAYOUT_GDT), gdt, sizeof(gdt));
    write_page_tables(loader);
    mptable_write(low_page(loader, LAYOUT_MP_TABLE), loader->cpus);
    return write_seed(loader, err);
}

void loader_set_registers(const struct kernel_file *kernel, struct kvm_regs *registers,
                          struct kvm_sregs *special)
{
    const struct kvm_segment flat = {.limit = UINT32_MAX, .present = 1, .s = 1, .g = 1};
    struct kvm_segment code = flat, data = flat;

    code.selector = CODE_SELECTOR;
    code.type = 0xb; /* execute and read, accessed */
    code.l = 1;
    data.selector = DATA_SELECTOR;
    data.type = 0x3; /* read and write, accessed */
    data.db = 1;
    special->cs = code;
    special->ds = special->es = special->fs = special->gs = special->ss = data;
    special->tr.type = 0xb; /* busy 64-bit TSS: VT-x enters long mode with no other */
    special->gdt = (struct kvm_dtable){.base = LAYOUT_GDT, .limit = sizeof(gdt) - 1};
    special->cr0 = X86_CR0_PE | X86_CR0_ET | X86_CR0_NE | X86_CR0_PG;
    special->cr3 = LAYOUT_PAGE_TABLES;
    special->cr4 = X86_CR4_PAE;
    special->efer = EFER_LONG_MODE;
    *registers = (struct kvm_regs){.rip = kernel->entry,
                                   .rsi = LAYOUT_BOOT_PARAMS,
                                   .rsp = LAYOUT_STACK_TOP,
                                   .rflags = X86_EFLAGS_FIXED};
}
