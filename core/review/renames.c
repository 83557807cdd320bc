#include "core/review/renames.h"

#include <inttypes.h>

#include "base/fd.h"
#include "core/review/weigh.h"

/* A move keeps a file's time, so only one has to be compared. */
static const char *key_of(const struct changes *changes, const struct stamp *stamp)
{
    return pool_format(changes->pool, "%" PRIx64 ".%lx.%lx", stamp->size, stamp->modified.tv_sec,
                       stamp->modified.tv_nsec);
}

static bool has_moved_to(const struct changes *changes, const struct path_change *from,
                         const struct path_change *to)
{
    AUTO_CLOSE int old = side_open(changes, from, SIDE_HOST);
    AUTO_CLOSE int new = side_open(changes, to, SIDE_GUEST);

    return files_agree(old, new, from->host.size);
}

void renames_connect(struct changes *changes)
{
    struct map refused = {0};

    FOR_EACH (change, changes->items)
        if (change->is_meant && change->weight == WEIGHT_REAL && S_ISREG(change->guest.mode) &&
            (!change->is_chosen || change_conflicts(change) || change->is_hidden ||
             change->objection))
            map_put(changes->pool, &refused, key_of(changes, &change->guest), change);
    FOR_EACH (change, changes->items) {
        const struct path_change *target =
            refused.count && change->is_chosen && !change->guest.mode && S_ISREG(change->host.mode)
                ? map_get(&refused, key_of(changes, &change->host))
                : NULL;

        change->is_stranded = target && has_moved_to(changes, change, target);
    }
}
