#include "virtio/memory.h"

#include <sys/mman.h>

void *guest_memory_at(const struct guest_memory *memory, struct gpa address, uint64_t size)
{
    for (unsigned i = 0; i < memory->count; i++) {
        const struct guest_region *region = &memory->regions[i];
        uint64_t offset = address.value - region->start.value;

        if (address.value >= region->start.value && offset < region->size &&
            size <= region->size - offset)
            return (char *)region->host + offset;
    }
    return NULL;
}

void *guest_memory_map(int fd, uint64_t offset, uint64_t size)
{
    char *room = mmap(NULL, size + GUEST_HUGE_PAGE, PROT_NONE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (room == MAP_FAILED)
        return room;

    size_t before = (offset - (uintptr_t)room) % GUEST_HUGE_PAGE;
    munmap(room, before);
    munmap(room + before + size, GUEST_HUGE_PAGE - before);
    return mmap(room + before, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd,
                (off_t)offset);
}
