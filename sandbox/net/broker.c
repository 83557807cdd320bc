#include "sandbox/net/broker.h"

#include <string.h>

#include "sandbox/net/audit.h"
#include "sandbox/net/flows.h"
#include "sandbox/net/orders.h"
#include "sandbox/net/questions.h"
#include "sandbox/net/secrets.h"

static struct net_counters counters;
static uint64_t device_rate;

static void take_counters(const struct net_report *report)
{
    counters = report->counters;
}

static void reported(const struct net_report *report)
{
    static void (*const handlers[])(const struct net_report *) = {
        [NET_OPEN] = flows_open,        [NET_NAME] = flows_named,
        [NET_CLOSE] = flows_close,      [NET_QUESTION] = questions_answer,
        [NET_COUNTERS] = take_counters,
    };

    if (report->kind < ARRAY_SIZE(handlers) && memchr(report->name, '\0', sizeof(report->name)))
        handlers[report->kind](report);
}

int broker_open(const struct policy_sources *sources, int channel, int dir, struct error *err)
{
    if (secrets_open(sources, dir, err) < 0 || policy_open(sources, err) < 0)
        return -1;
    audit_open(dir);
    orders_open(channel, reported);
    broker_set_rate((uint64_t)json_integer_value(json_object_get(sources->spec, "rate-limit")));
    return 0;
}

void broker_set_rate(uint64_t rate)
{
    if (rate != device_rate)
        orders_send(&(struct net_order){.kind = NET_SET_RATE, .rate = rate}, -1, NULL, 0);
    device_rate = rate;
}

struct net_counters broker_counters(void)
{
    return counters;
}

void broker_close(void)
{
    orders_drain();
    flows_close_all();
    questions_cancel_all();
    orders_close();
    audit_flush();
}

void broker_attach(int channel)
{
    uint64_t rate = device_rate;

    device_rate = 0;
    orders_open(channel, reported);
    broker_set_rate(rate);
}
