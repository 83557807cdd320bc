#include "boot/kernel_file.h"

#include <elf.h>
#include <string.h>
#include <unistd.h>

#include "boot/layout.h"

/* Documentation/arch/x86/boot.rst */
#define BZIMAGE_MAGIC 0x53726448   /* "HdrS" */
#define BZIMAGE_VERSION_MIN 0x020c /* the first to say whether it has a 64-bit entry */
#define BZIMAGE_ENTRY_64 0x200
#define BZIMAGE_SECTOR 512
#define BZIMAGE_PARAGRAPH 16

#define TRUNCATED "the file is truncated"

static int add_segment(struct kernel_file *kernel, struct kernel_segment segment,
                       uint64_t memory_size, uint64_t file_size, struct error *err)
{
    if (segment.offset > file_size || segment.size > file_size - segment.offset)
        return error_set(err, TRUNCATED);
    if (segment.address < LAYOUT_KERNEL_MIN || segment.address > LAYOUT_KERNEL_END ||
        memory_size > LAYOUT_KERNEL_END - segment.address || segment.size > memory_size)
        return error_set(err, "it is not a Linux kernel: it loads outside of 1 MiB to 1 GiB");
    kernel->segments[kernel->count++] = segment;
    kernel->start = MIN(kernel->start, segment.address);
    kernel->end = MAX(kernel->end, segment.address + memory_size);
    return 0;
}

static int read_elf(int fd, const Elf64_Ehdr *elf, uint64_t file_size, struct kernel_file *kernel,
                    struct error *err)
{
    Elf64_Phdr parts[KERNEL_SEGMENTS_MAX];
    size_t size = elf->e_phnum * sizeof(*parts);

    if (elf->e_ident[EI_CLASS] != ELFCLASS64 || elf->e_machine != EM_X86_64)
        return error_set(err, "it is not built for x86-64");
    if (elf->e_type != ET_EXEC || elf->e_phentsize != sizeof(*parts) || size > sizeof(parts))
        return error_set(err, "it is an ELF file, but not a Linux kernel");
    if (pread(fd, parts, size, (off_t)elf->e_phoff) != (ssize_t)size)
        return error_set(err, TRUNCATED);

    bool names_linux = false;
    for (const Elf64_Phdr *part = parts; part < parts + elf->e_phnum; part++) {
        struct kernel_segment segment = {part->p_offset, part->p_filesz, part->p_paddr};

        if (part->p_type != PT_LOAD)
            continue;
        if (add_segment(kernel, segment, part->p_memsz, file_size, err) < 0)
            return -1;
        names_linux |= (int64_t)part->p_vaddr < 0; /* a program lies in the lower half */
    }
    kernel->entry = elf->e_entry;
    if (!names_linux || kernel->entry < kernel->start || kernel->entry >= kernel->end)
        return error_set(err, "it is an ELF file, but not a Linux kernel");
    kernel->header = (struct setup_header){.header = BZIMAGE_MAGIC, .version = BZIMAGE_VERSION_MIN};
    return 0;
}

static int read_bzimage(const struct setup_header *header, uint64_t file_size,
                        struct kernel_file *kernel, struct error *err)
{
    uint64_t offset = (header->setup_sects + UINT64_C(1)) * BZIMAGE_SECTOR;
    uint64_t size = (uint64_t)header->syssize * BZIMAGE_PARAGRAPH;

    if (header->version < BZIMAGE_VERSION_MIN || !(header->xloadflags & XLF_KERNEL_64))
        return error_set(err, "it is a bzImage without a 64-bit entry");
    /* The size is rounded up to a paragraph, and the file need not be. */
    if (offset < file_size && roundup(file_size - offset, BZIMAGE_PARAGRAPH) == size)
        size = file_size - offset;
    kernel->header = *header;
    kernel->entry = header->pref_address + BZIMAGE_ENTRY_64;
    return add_segment(kernel, (struct kernel_segment){offset, size, header->pref_address},
                       header->init_size, file_size, err);
}

int kernel_file_read(int fd, struct kernel_file *kernel, struct error *err)
{
    union {
        Elf64_Ehdr elf;
        struct boot_params bzimage;
    } head = {.bzimage = {.sentinel = 0}};
    off_t size = lseek(fd, 0, SEEK_END);
    ssize_t got = pread(fd, &head, sizeof(head), 0);

    if (got < 0 || size < 0)
        return error_errno(err, "it cannot be read");
    *kernel = (struct kernel_file){.start = UINT64_MAX};

    bool is_elf = memcmp(head.elf.e_ident, ELFMAG, SELFMAG) == 0;
    if (!is_elf && head.bzimage.hdr.header != BZIMAGE_MAGIC)
        return error_set(err, "it is neither an ELF kernel nor a bzImage");
    if (got < (ssize_t)sizeof(head))
        return error_set(err, TRUNCATED);
    return is_elf ? read_elf(fd, &head.elf, (uint64_t)size, kernel, err)
                  : read_bzimage(&head.bzimage.hdr, (uint64_t)size, kernel, err);
}
