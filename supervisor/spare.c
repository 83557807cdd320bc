#include "supervisor/spare.h"

#include "guard/identity.h"
#include "supervisor/sandbox.h"

static void expired(struct event_timer *timer)
{
    sandbox_end(container_of(timer, struct sandbox, spare.expiry));
}

int spare_offer(struct sandbox *sandbox, const struct spare_order *order, struct error *err)
{
    struct spare *spare = &sandbox->spare;

    offers_sweep();
    if (!(spare->offer = offer_make(&sandbox->pool, order->key, sandbox->name, err)))
        return -1;
    spare->expiry.expired = expired;
    events_start_timer(&spare->expiry, order->time);
    return 0;
}

static void rehearsed(struct command_waiter *waiter, const struct reply *reply)
{
    struct sandbox *sandbox = container_of(waiter, struct sandbox, spare.rehearsal);

    sandbox->spare.is_rehearsing = false;
    sandbox->spare.has_rehearsed = true;
    if (sandbox->state != SANDBOX_STARTING)
        return;
    if (!reply->error && machine_status(sandbox->machine)->lacks_working_set)
        machine_record_working_set(sandbox->machine);
    sandbox_configured(sandbox);
}

void spare_rehearse(struct sandbox *sandbox)
{
    const struct command command = {.argv = TEXTS("rehearse"), .tool = true};
    struct error err;

    sandbox->spare.is_rehearsing = true;
    sandbox->spare.rehearsal.ended = rehearsed;
    if (commands_run(sandbox, &command, &sandbox->spare.rehearsal, &err) < 0)
        sandbox_fail(sandbox, &err);
}

void spare_withdraw(struct sandbox *sandbox)
{
    struct spare *spare = &sandbox->spare;

    if (spare->offer)
        offer_take(TAKE(spare->offer));
    events_stop_timer(&spare->expiry);
    spare->is_waiting = false;
}

static bool is_same_file(int one, int other)
{
    struct stat first, second;

    return fstat(one, &first) == 0 && fstat(other, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* `directory` may be -1, for none. */
static bool was_deleted(int directory)
{
    struct stat file;

    return directory >= 0 && (fstat(directory, &file) < 0 || !file.st_nlink);
}

/* They depend on links in the shares, and on git's settings. */
static bool have_same_rules(const struct guard *one, const struct guard *other)
{
    for (unsigned i = 0; i < MIN(one->rule_count, other->rule_count); i++)
        if (one->rules[i].effect != other->rules[i].effect ||
            strcmp(one->rules[i].pattern, other->rules[i].pattern) != 0)
            return false;
    return one->rule_count == other->rule_count;
}

static bool are_same_shares(const struct shares *served, const struct shares *fresh)
{
    if (served->count != fresh->count || shares_fingerprint(served) != shares_fingerprint(fresh))
        return false;
    for (unsigned i = 0; i < served->count; i++)
        if (!is_same_file(served->items[i].fd, fresh->items[i].fd) ||
            was_deleted(served->items[i].history) || was_deleted(served->items[i].store.top))
            return false;
    return have_same_rules(&served->guard, &fresh->guard);
}

int spare_check(struct sandbox *sandbox, const struct record *record, struct error *err)
{
    AUTO_POOL struct pool pool = {0};
    const struct options *wanted = layers_for_spare(&pool, &record->layers);
    const struct option_row *row = options_difference(
        layers_for_spare(&pool, &sandbox->record->layers), wanted, OPTION_SANDBOX, 0);

    if (row)
        return error_of(err, ERROR_WRONG_STATE, "the spare has another --%s", row->name);
    if (!image_is_named(&sandbox->image, wanted->spec.image))
        return error_of(err, ERROR_WRONG_STATE, "the spare's image has been replaced");
    if (sandbox->guest.git_identity &&
        strcmp(sandbox->guest.git_identity, identity_for_guest(&pool, wanted->spec.workspace)) != 0)
        return error_of(err, ERROR_WRONG_STATE, "the spare has another git identity");

    struct shares *fresh = shares_open(&wanted->spec, err);
    if (!fresh)
        return -1;

    bool are_same = are_same_shares(sandbox->shares, fresh);
    shares_close(fresh);
    return are_same ? 0 : error_of(err, ERROR_WRONG_STATE, "the spare's shares are out of date");
}
