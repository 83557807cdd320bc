/*
 * Limits. The guest's kernel enforces the container's own, exactly, in a VM that is a little
 * larger. The host's cgroup holds all our processes to a limit that is a little larger again.
 */
#include <inttypes.h>

#include "base/text.h"
#include "oci/plan.h"

#define DEFAULT_PERIOD_US 100000
#define KERNEL_MEMORY                                                                              \
    (96 * MIB)                /* the guest's kernel, init, and what a start snapshot keeps aside */
#define PAGE_STRUCTURES 48    /* take less than this part of all memory */
#define OUR_MEMORY (96 * MIB) /* our processes; and a start snapshot, for whoever makes it */

static bool is_set(uint64_t limit)
{
    return (int64_t)limit > 0;
}

/* Of a list such as 0-3,7. */
static uint64_t count_cpus(const char *list)
{
    uint64_t count = 0;

    for (char *end; list && *list; list = *end == ',' ? end + 1 : NULL) {
        uint64_t first = strtoul(list, &end, 10);

        count += 1 + (*end == '-' ? strtoul(end + 1, &end, 10) - first : 0);
    }
    return count;
}

static void plan_cpus(struct pool *pool, const struct oci_controller *cpu, struct plan *plan)
{
    uint64_t period = is_set(cpu->period) ? cpu->period : DEFAULT_PERIOD_US;
    uint64_t count = count_cpus(cpu->cpus);

    if (is_set(cpu->quota)) {
        count = MIN(count ?: UINT64_MAX, (cpu->quota - 1) / period + 1);
        APPEND(pool, &plan->container.limits,
               pool_format(pool, "cpu.max=%" PRIu64 " %" PRIu64, cpu->quota, period));
    }
    if (count && !OPTION_GIVEN(&plan->options, spec.cpus))
        OPTION_SET(&plan->options, spec.cpus, MIN(count, OPTION_ROW(spec.cpus)->max));
}

static void plan_memory(struct pool *pool, uint64_t limit, struct plan *plan)
{
    uint64_t size = MIN(roundup(limit + limit / PAGE_STRUCTURES + KERNEL_MEMORY, 2 * MIB),
                        OPTION_ROW(spec.memory)->max);

    OPTION_SET(&plan->options, spec.memory, size);
    plan->host_memory = size + size / PAGE_STRUCTURES + OUR_MEMORY;
    APPEND(pool, &plan->container.limits, pool_format(pool, "memory.max=%" PRIu64, limit));
}

int plan_resources(struct pool *pool, const struct bundle *bundle, struct plan *plan,
                   struct error *err)
{
    const struct oci_resources *given = bundle->linux_part->resources ?: &(struct oci_resources){0};
    const char *unified_limit = texts_value(given->unified, "memory.max", '=');
    uint64_t memory = given->memory ? given->memory->limit : 0;

    if (text_equals(unified_limit, "max"))
        memory = 0;
    else if (unified_limit && text_to_size(unified_limit, &memory, err) < 0)
        return error_wrap(err, "memory.max");
    if (is_set(memory))
        plan_memory(pool, memory, plan);
    if (given->cpu)
        plan_cpus(pool, given->cpu, plan);
    if (given->pids && is_set(given->pids->limit))
        APPEND(pool, &plan->container.limits,
               pool_format(pool, "pids.max=%" PRIu64, given->pids->limit));
    FOR_EACH (pair, given->unified)
        if ((text_begins(pair, "memory.") || text_begins(pair, "pids.")) && !strchr(pair, '/'))
            APPEND(pool, &plan->container.limits, pair);
    return 0;
}
