#include "vmm/ram.h"

#include <fcntl.h>
#include <linux/mman.h>
#include <sys/mman.h>

#include "boot/layout.h"
#include "vmm/kvm.h"

static int add_region(struct ram *ram, int vm, uint64_t address, struct ram_range range,
                      struct error *err)
{
    struct kvm_userspace_memory_region slot = {.slot = ram->memory.count,
                                               .guest_phys_addr = address,
                                               .memory_size = range.size,
                                               .userspace_addr =
                                                   (uintptr_t)ram->host + range.offset};

    ram->memory.regions[ram->memory.count++] = (struct guest_region){
        GPA(address), range.size, ram->host + range.offset, ram->fd, range.offset};
    return kvm_call(vm, KVM_SET_USER_MEMORY_REGION, &slot, err);
}

int ram_create(struct ram *ram, int vm, uint64_t size, struct error *err)
{
    struct ram_range low = {0, MIN(size, LAYOUT_HOLE)}, high = {low.size, size - low.size};

    ram->size = size;
    ram->fd = memfd_create("guest", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (ram->fd < 0 || ftruncate(ram->fd, (off_t)size) < 0 ||
        fcntl(ram->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
        return error_errno(err, "cannot make %lu MiB of guest memory", size / MIB);
    ram->host = guest_memory_map(ram->fd, 0, size);
    if (ram->host == MAP_FAILED)
        return error_errno(err, "cannot map %lu MiB of guest memory", size / MIB);
    madvise(ram->host, size, MADV_DONTDUMP);
    if (add_region(ram, vm, 0, low, err) < 0)
        return -1;
    return high.size ? add_region(ram, vm, LAYOUT_HOLE_END, high, err) : 0;
}

bool ram_find(const struct ram *ram, struct gpa address, uint64_t size, struct ram_range *range)
{
    char *host = guest_memory_at(&ram->memory, address, size);

    if (host)
        *range = (struct ram_range){(uint64_t)(host - ram->host), size};
    return host;
}

struct gpa ram_address_of(uint64_t offset)
{
    return GPA(offset < LAYOUT_HOLE ? offset : offset - LAYOUT_HOLE + LAYOUT_HOLE_END);
}

/* Collapsing works under the usual shmem_enabled=never too, on blocks that have a page. */
void ram_make_huge(const struct ram *ram, struct ram_range range)
{
    uint64_t start = range.offset - range.offset % GUEST_HUGE_PAGE;
    uint64_t end = MIN(roundup(range.offset + range.size, GUEST_HUGE_PAGE), ram->size);

    for (uint64_t block = start; block < end; block += GUEST_HUGE_PAGE)
        (void)*(volatile char *)(ram->host + block);
    if (start < end)
        madvise(ram->host + start, end - start, MADV_COLLAPSE);
}

void ram_discard(const struct ram *ram, struct ram_range range)
{
    fallocate(ram->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)range.offset,
              (off_t)range.size);
}
