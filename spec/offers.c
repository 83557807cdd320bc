#include "spec/offers.h"

#include <fcntl.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "spec/state.h"

#define DIRECTORY "spares"
#define NUMBER "%016" PRIx64 "-"
#define NUMBER_LENGTH (sizeof("0123456789abcdef-") - 1)

const struct offer *offer_make(struct pool *pool, uint64_t key, const char *name, struct error *err)
{
    const char *top = pool_adopt(pool, paths_user(PATHS_STATE, DIRECTORY, err));
    AUTO_CLOSE int directory = top ? file_open_dir(top, err) : -1;

    if (directory < 0)
        return NULL;

    const char *path = pool_format(pool, "%s/" NUMBER NUMBER "%s", top, key, clock_wall_ns(), name);
    if (mknodat(directory, paths_name(path), S_IFREG | S_IRUSR, 0) < 0)
        return AS_NULL(error_errno(err, "cannot make %s", path));
    return POOL_COPY(pool, (struct offer){name, path});
}

static struct offers list(struct pool *pool, const char *prefix)
{
    struct error ignored;
    const char *top = pool_adopt(pool, paths_user(PATHS_STATE, DIRECTORY, &ignored));
    struct offers offers = {0};
    struct texts entries = {0};

    if (top)
        file_list(pool, AT_FDCWD, top, &entries, &ignored);
    FOR_EACH (entry, entries)
        if (text_begins(entry, prefix) && strlen(entry) > 2 * NUMBER_LENGTH)
            APPEND(pool, &offers,
                   POOL_COPY(pool, (struct offer){entry + 2 * NUMBER_LENGTH,
                                                  pool_format(pool, "%s/%s", top, entry)}));
    return offers;
}

struct offers offers_list(struct pool *pool, uint64_t key)
{
    return list(pool, pool_format(pool, NUMBER, key));
}

bool offer_take(const struct offer *offer)
{
    return unlink(offer->path) == 0;
}

/* A spare holds its sandbox's lock for as long as it is on offer. */
void offers_sweep(void)
{
    AUTO_POOL struct pool pool = {0};
    struct offers offers = list(&pool, "");
    struct error ignored;

    FOR_EACH (offer, offers) {
        AUTO_CLOSE int dir = state_open(offer->name, &ignored);

        if ((dir < 0 || !state_is_locked(dir)) && offer_take(offer) && dir >= 0)
            state_remove(offer->name, &ignored);
    }
}
