#include "vmm/paravirt.h"

#include <string.h>
#include <sys/random.h>

#include "boot/layout.h"

void paravirt_read(struct paravirt *paravirt, uint16_t port, uint32_t *data, uint32_t count)
{
    memset(data, 0, count * sizeof(*data));
    if (port == PARAVIRT_READY)
        data[0] = paravirt->wants_ready;
    else if (port == PARAVIRT_RANDOM && getrandom(data, count * sizeof(*data), 0) < 0)
        abort(); /* clones would share their random numbers */
}

void paravirt_add_range(struct paravirt *paravirt, struct paravirt_range range)
{
    unsigned count = paravirt->range_count;
    const struct ram_range *last = count ? &paravirt->ranges[count - 1].range : NULL;

    if (count < PARAVIRT_RANGES_MAX && (!last || range.range.offset >= last->offset + last->size))
        paravirt->ranges[paravirt->range_count++] = range;
}

void paravirt_resume(struct paravirt *paravirt)
{
    unsigned kept = 0;

    for (unsigned i = 0; i < paravirt->range_count; i++)
        if (paravirt->ranges[i].is_private)
            paravirt->ranges[kept++] = paravirt->ranges[i];
    paravirt->range_count = kept;
    paravirt->at_ready_point = false;
}

void paravirt_use_block(const struct paravirt *paravirt, uint32_t frame)
{
    struct ram_range range;

    if (ram_find(paravirt->ram, GPA(frame * GUEST_PAGE), 1, &range))
        ram_make_huge(paravirt->ram, range);
}

bool paravirt_write(struct paravirt *paravirt, uint16_t port, uint32_t value)
{
    struct ram_range range;

    if (!paravirt->wants_ready)
        return false;
    if (port == PARAVIRT_FIRST)
        paravirt->first = value;
    if ((port == PARAVIRT_PRIVATE || port == PARAVIRT_FREE) &&
        ram_find(paravirt->ram, GPA(paravirt->first * GUEST_PAGE), value * GUEST_PAGE, &range))
        paravirt_add_range(paravirt, (struct paravirt_range){range, port == PARAVIRT_PRIVATE});
    paravirt->at_ready_point = port == PARAVIRT_READY;
    paravirt->wants_ready = !paravirt->at_ready_point;
    return paravirt->at_ready_point;
}
