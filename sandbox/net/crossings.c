/*
 * The rules, the audit log and the rate limit, for what does not pass the network device. That has
 * a limiter of its own, so while both ways are in use each gets half of the rate.
 */
#include "sandbox/net/crossings.h"

#include "base/clock.h"
#include "sandbox/net/broker.h"
#include "sandbox/net/denials.h"
#include "sandbox/net/flows.h"

#define TICK_MS 50

static void tick(struct event_timer *timer);

static LIST_HEAD(, crossing) crossings;
static unsigned count;
static uint64_t sandbox_rate;
static struct relay_allowance allowance = {INT64_MAX, INT64_MAX};
static struct event_timer ticker = {.expired = tick};

static void tick(struct event_timer *timer)
{
    static struct relay_allowance granted;
    bool busy = allowance.to_far != granted.to_far || allowance.to_near != granted.to_near ||
                allowance.to_far <= 0 || allowance.to_near <= 0;
    uint64_t half = howmany(sandbox_rate, 2);
    int64_t share = (int64_t)howmany(flows_count() ? half : sandbox_rate, 1000 / TICK_MS);
    struct crossing *crossing;

    /* A datagram may overdraw the allowance. What is left of it is not saved up. */
    allowance.to_far = sandbox_rate ? MIN(allowance.to_far, 0) + share : INT64_MAX;
    allowance.to_near = sandbox_rate ? MIN(allowance.to_near, 0) + share : INT64_MAX;
    granted = allowance;
    broker_set_rate(busy && count ? half : sandbox_rate);
    LIST_FOREACH (crossing, &crossings, link)
        relay_resume(&crossing->relay);
    if (sandbox_rate && count)
        events_start_timer(timer, TICK_MS);
}

void crossings_set_rate(uint64_t rate)
{
    sandbox_rate = rate;
    tick(&ticker);
}

unsigned crossings_count(void)
{
    return count;
}

static bool is_allowed(const struct remote *remote)
{
    struct verdict verdict = judge(remote, 0);

    if (verdict.reason != VERDICT_ALLOWED)
        denials_record(remote, verdict, NULL);
    return verdict.reason == VERDICT_ALLOWED;
}

bool crossings_admit(const struct remote *remote)
{
    return count < CROSSINGS_MAX && is_allowed(remote);
}

static void finish(struct crossing *crossing, bool cleanly, const char *ending)
{
    struct audit_totals totals = {crossing->began, crossing->relay.sent_near,
                                  crossing->relay.sent_far};

    audit_flow(&crossing->remote, &totals, ending);
    relay_close(&crossing->relay, cleanly);
    LIST_REMOVE(crossing, link);
    count--;
    if (crossing->release)
        crossing->release(crossing);
    free(crossing);
}

static void relay_ended(struct relay *relay, bool cleanly)
{
    finish(container_of(relay, struct crossing, relay), cleanly, cleanly ? "closed" : "reset");
}

void crossings_open(struct crossing *crossing, int near, int far,
                    const struct relay_request *request)
{
    crossing->began = clock_ns();
    crossing->relay.ended = relay_ended;
    crossing->relay.datagrams = crossing->remote.protocol == RULE_UDP;
    crossing->relay.allowance = &allowance;
    relay_open(&crossing->relay, near, far, request);
    LIST_INSERT_HEAD(&crossings, crossing, link);
    count++;
    if (sandbox_rate && !ticker.deadline)
        events_start_timer(&ticker, TICK_MS);
}

void crossings_end(struct crossing *crossing, const char *ending)
{
    finish(crossing, false, ending);
}

void crossings_end_all(const void *owner, const char *ending)
{
    for (struct crossing *crossing = LIST_FIRST(&crossings), *next; crossing; crossing = next) {
        next = LIST_NEXT(crossing, link);
        if (!owner || crossing->owner == owner)
            crossings_end(crossing, ending);
    }
}

void crossings_judge_again(void)
{
    for (struct crossing *crossing = LIST_FIRST(&crossings), *next; crossing; crossing = next) {
        next = LIST_NEXT(crossing, link);
        if (!is_allowed(&crossing->remote))
            crossings_end(crossing, "denied");
    }
}
