#include "supervisor/net/broker.h"

static void take_counters(struct broker *broker, const struct net_report *report)
{
    broker->counters = report->counters;
}

static void reported(struct orders *orders, const struct net_report *report)
{
    static void (*const handlers[])(struct broker *, const struct net_report *) = {
        [NET_OPEN] = flows_open,        [NET_NAME] = flows_named,
        [NET_CLOSE] = flows_close,      [NET_QUESTION] = questions_answer,
        [NET_COUNTERS] = take_counters, [NET_KEEP_ALIVE] = flows_keep_alive,
    };

    if (report->kind < ARRAY_SIZE(handlers) && memchr(report->name, '\0', sizeof(report->name)))
        handlers[report->kind](container_of(orders, struct broker, orders), report);
}

int broker_open(struct broker *broker, const struct spec *spec, int dir, struct error *err)
{
    if (secrets_open(&broker->secrets, spec, dir, err) < 0 || policy_check(spec, err) < 0)
        return -1;
    policy_change(&broker->policy, spec, false);
    broker->resolver.policy = &broker->policy;
    if (spec->container) {
        broker->resolver.search.file = spec->container->resolver ?: "/dev/null";
        /* Behind a list of names, the guest would take the stand-in for its first spelling. */
        broker->resolver.search.is_off = spec->net == NET_MODE_OPEN;
    }
    broker->rate = spec->rate_limit;
    audit_open(&broker->audit, dir);
    denials_init(&broker->denials, &broker->audit);
    names_init(&broker->names);
    orders_init(&broker->orders, reported);
    return 0;
}

static void send_rate(struct broker *broker)
{
    orders_send(&broker->orders, &(struct net_order){.kind = NET_SET_RATE, .rate = broker->rate},
                -1, NULL, 0);
}

void broker_set_rate(struct broker *broker, uint64_t rate)
{
    if (rate == broker->rate)
        return;
    broker->rate = rate;
    send_rate(broker);
}

void broker_attach(struct broker *broker, int channel)
{
    orders_open(&broker->orders, channel);
    if (broker->rate)
        send_rate(broker);
}

void broker_detach(struct broker *broker)
{
    orders_drain(&broker->orders);
    flows_close_all(broker);
    questions_cancel_all(broker);
    orders_close(&broker->orders);
    audit_flush(&broker->audit);
}
