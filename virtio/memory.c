#include "virtio/memory.h"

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
