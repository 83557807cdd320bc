#include "core/spares.h"

#include <sys/stat.h>

#include "base/hash.h"
#include "core/lifecycle.h"
#include "core/sandboxes.h"
#include "core/settings.h"
#include "spec/offers.h"

/* What a launch asks of a spare. */
struct need {
    struct record *record;         /* as a true start would have it, but for its name */
    const struct options *options; /* with which such a spare is made */
    uint64_t key;
};

static uint64_t hash_file(uint64_t hash, const char *path, bool with_time)
{
    struct stat file = {0};

    if (path)
        stat(path, &file);
    hash = hash_bytes(hash, (uint64_t[]){file.st_dev, file.st_ino}, 2 * sizeof(uint64_t));
    return with_time ? hash_bytes(hash, &file.st_ctim, sizeof(file.st_ctim)) : hash;
}

/* A caller in other namespaces must not get this one's network, or its view of the files. */
static uint64_t key_of(struct pool *pool, const struct options *options)
{
    const char *text = shape_print(&options_shape, options, JSON_COMPACT, pool);
    uint64_t key = hash_bytes(HASH_START, AGENTVM_VERSION, sizeof(AGENTVM_VERSION));

    key = hash_bytes(key, text, strlen(text));
    key = hash_file(key, options->spec.kernel, true);
    key = hash_file(key, "/proc/thread-self/ns/net", false);
    key = hash_file(key, "/proc/thread-self/ns/mnt", false);
    return key >> 1; /* JSON's numbers are signed */
}

static int work_out(struct caller *caller, const struct launch *launch, struct need *need,
                    struct error *err)
{
    if (!(need->record = settings_apply(caller, NULL, launch, "", false, NULL, err)))
        return -1;
    need->options = layers_for_spare(caller->pool, &need->record->layers);
    need->key = key_of(caller->pool, need->options);
    return 0;
}

/* Whether the spare has accepted. Until it has, nothing has run there. */
static bool claim(struct caller *caller, struct record *record, struct lease *lease)
{
    struct launch_order order = {record, .is_held = true, .environment = texts_of((void *)environ)};
    struct error ignored;

    *lease = (struct lease){.mode = LAUNCH_THROWAWAY, .owner = CONNECTION_CLOSED};
    snprintf(lease->name, sizeof(lease->name), "%s", record->name);
    if (connection_open(&lease->owner, lease->name, &ignored) == 0 &&
        connection_request(&lease->owner, &(struct request){REQUEST_CLAIM, .launch = &order}, NULL,
                           &ignored) == 0 &&
        connection_answer(&lease->owner, caller->pool, &ignored))
        return true;
    launch_abandon(lease);
    return false;
}

int spares_launch(struct caller *caller, const struct launch *launch, struct lease *lease,
                  struct error *err)
{
    struct need need;

    *lease = LEASE_NONE;
    if (work_out(caller, launch, &need, err) < 0)
        return -1;

    struct offers offers = offers_list(caller->pool, need.key);
    FOR_EACH (offer, offers) {
        need.record->name = offer->name;
        if (!sandboxes_is_running(offer->name) || !offer_take(offer) ||
            !claim(caller, need.record, lease))
            continue;
        if (launch_await(caller, &lease->owner, lease, err) == 0)
            return 0;
        launch_release(lease, &(struct error){0});
        return -1;
    }
    return launch_sandbox(caller, launch, lease, err);
}

static int start_one(struct caller *caller, const struct need *need, uint64_t time,
                     enum launch_wait waits_for, struct error *err)
{
    /* Silent, so that it holds none of the caller's streams. */
    struct caller silent = {caller->pool, .quiet = true, .reaps = caller->reaps};
    struct spare_order order = {need->key, time};
    struct launch launch = {LAUNCH_THROWAWAY, .change.flags = need->options, .spare = &order,
                            .waits_for = waits_for};

    return launch_kept(&silent, &launch, err);
}

void spares_leave(struct caller *caller, const struct launch *launch, uint64_t time,
                  enum launch_wait waits_for)
{
    struct error ignored;
    struct need need;

    if (work_out(caller, launch, &need, &ignored) == 0)
        start_one(caller, &need, time, waits_for, &ignored);
}

int spares_resize(struct caller *caller, const struct launch *launch, uint64_t time, size_t count,
                  struct error *err)
{
    size_t waiting = 0;
    struct need need;

    if (count > SPARES_MAX)
        return error_usage(err, "a pool has at most %d spares", SPARES_MAX);
    if (work_out(caller, launch, &need, err) < 0)
        return -1;

    struct offers offers = offers_list(caller->pool, need.key);
    for (size_t i = offers.count; i--;) { /* the newest stay, as they have the most time left */
        const struct offer *offer = offers.items[i];

        if (waiting < count && sandboxes_is_running(offer->name))
            waiting++;
        else if (offer_take(offer) && lifecycle_erase(offer->name, err) < 0)
            return -1;
    }
    for (; waiting < count; waiting++)
        if (start_one(caller, &need, time, LAUNCH_UNTIL_READY, err) < 0)
            return -1;
    return 0;
}
