/*
 * Each flow is judged, resolved if its address is a stand-in, judged again on the real address, and
 * dialled. The device's reports count as the guest's own word.
 *
 * Sites share addresses, so a rule for a name opens an address only if the guest learned it from
 * that name, and only to traffic that asks for that name: the device holds back the guest's first
 * bytes until it has reported their SNI or Host.
 */
#include "supervisor/net/flows.h"

#include <arpa/nameser.h>
#include <netinet/in.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/limits.h"
#include "base/log.h"
#include "supervisor/net/broker.h"
#include "supervisor/net/dial.h"

/* Flows leave this many descriptors to the rest of the supervisor. */
#define DESCRIPTORS_KEPT 256
#define SPARE_ADDRESSES_MAX 3

struct flow {
    struct broker *broker;
    uint32_t id;
    enum {
        WAITING,
        PREPARING,
        CONNECTED,
        DROPPED
    } state;
    struct remote remote; /* its name, which the flow owns, is one that its address is known by */
    char *stray_name;     /* one in the traffic that the address is not known by */
    unsigned excused;
    bool names_checked, by_proxy;
    const char *ending; /* for the audit log, if we ended it; NULL keeps it out */
    int socket;
    uint64_t began;
    struct lookup lookup;
    uint32_t spare_addresses[SPARE_ADDRESSES_MAX]; /* the guest cannot try a stand-in's others */
    unsigned spare_count;
    struct dial dial;
    LIST_ENTRY(flow) link;
};

static void order(struct broker *broker, uint32_t kind, uint32_t id)
{
    orders_send(&broker->orders, &(struct net_order){.kind = kind, .id = id}, -1, NULL, 0);
}

static void replace_name(const char **name, const char *text)
{
    char *copy = text ? must_format("%s", text) : NULL;

    free((char *)*name);
    *name = copy;
}

static void release(struct flow *flow, bool abruptly)
{
    resolver_cancel(&flow->lookup);
    dial_cancel(&flow->dial);
    if (abruptly && flow->socket >= 0)
        socket_sever(flow->socket);
    fd_close(&flow->socket);
}

/* The flow stays in its slot until the device has closed it too. */
static void drop(struct flow *flow, const char *ending)
{
    order(flow->broker, NET_DROP, flow->id);
    release(flow, true);
    flow->state = DROPPED;
    flow->ending = ending;
}

static bool lacks_rule(struct verdict verdict)
{
    return verdict.reason == VERDICT_UNLISTED || verdict.reason == VERDICT_PRIVATE;
}

static void deny(struct flow *flow, struct verdict verdict, const char *detail)
{
    struct remote remote = flow->remote;

    /* No rule would help where the host's proxy stands in the way too. */
    if (lacks_rule(verdict) && remote.protocol != RULE_TCP &&
        upstream_for(&flow->broker->upstreams, &remote))
        verdict = (struct verdict){.reason = VERDICT_PROXY};
    verdict.is_stray = flow->stray_name;
    remote.name = flow->stray_name ?: remote.name;
    denials_record(&flow->broker->denials, &remote, verdict, detail);
    drop(flow, flow->state == CONNECTED ? "denied" : NULL);
}

static void advance(struct flow *flow);

static void dial_failed(struct flow *flow, const struct error *err)
{
    if (flow->by_proxy) {
        deny(flow, (struct verdict){.reason = VERDICT_PROXY}, err->text);
    } else if (flow->spare_count) {
        flow->remote.address = flow->spare_addresses[--flow->spare_count];
        flow->excused &= ~BIT(VERDICT_PRIVATE); /* that answer was about one address */
        advance(flow);
    } else {
        drop(flow, "unreachable");
    }
}

static void dialled(struct dial *dial, int socket, const struct error *err)
{
    struct flow *flow = container_of(dial, struct flow, dial);
    struct broker *broker = flow->broker;
    struct net_order connected = {.kind = NET_CONNECTED, .id = flow->id};

    if (socket < 0) {
        dial_failed(flow, err);
        return;
    }
    flow->socket = socket;

    bool has_secrets = secrets_apply_to(&broker->secrets, &flow->remote);
    AUTO_CLOSE int intercepted =
        has_secrets ? secrets_intercept(&broker->secrets, &flow->remote, socket) : -1;
    if (has_secrets && intercepted < 0) {
        drop(flow, "over-limit");
        return;
    }
    flow->state = CONNECTED;
    flow->names_checked = flow->remote.protocol == RULE_TCP &&
                          judge_needs_name(&broker->policy, &flow->remote, flow->excused);
    connected.flags = flow->names_checked ? NET_CHECK_NAME : 0;
    orders_send(&broker->orders, &connected, has_secrets ? intercepted : socket, NULL, 0);
}

/* Of the names that the address is known by, the latest that is allowed speaks for the flow. */
static struct verdict judge_by_any_name(struct flow *flow)
{
    struct broker *broker = flow->broker;
    struct verdict first = judge(&broker->policy, &flow->remote, flow->excused);
    struct remote other = flow->remote;

    for (const struct known_name *known = NULL;
         first.reason != VERDICT_ALLOWED &&
         (known = names_next(&broker->names, other.address, known));) {
        other.name = known->text;
        if (judge(&broker->policy, &other, 0).reason == VERDICT_ALLOWED) {
            replace_name(&flow->remote.name, known->text);
            return (struct verdict){.reason = VERDICT_ALLOWED};
        }
    }
    return first;
}

static bool is_let_through(struct flow *flow)
{
    struct broker *broker = flow->broker;

    for (struct verdict verdict; (verdict = judge_by_any_name(flow)).reason != VERDICT_ALLOWED;) {
        switch (lacks_rule(verdict) && broker->flows.appeal
                    ? broker->flows.appeal(broker, &flow->remote, verdict)
                    : FLOWS_DENY) {
        case FLOWS_EXCUSE:
            flow->excused |= BIT(verdict.reason);
            break;
        case FLOWS_WAIT:
            flow->state = WAITING;
            return false;
        case FLOWS_DENY:
            deny(flow, verdict, NULL);
            return false;
        }
    }
    return true;
}

/* Takes a flow that is not connected yet one step further. */
static void advance(struct flow *flow)
{
    if (!is_let_through(flow))
        return;

    const struct upstream *proxy = upstream_for(&flow->broker->upstreams, &flow->remote);
    flow->state = PREPARING;
    flow->by_proxy = proxy;
    if (proxy && (proxy->problem || flow->remote.protocol != RULE_TCP))
        deny(flow, (struct verdict){.reason = VERDICT_PROXY}, proxy->problem);
    else if (proxy || flow->remote.address)
        dial_start(&flow->dial, &flow->remote, proxy);
    else
        resolver_ask(&flow->broker->resolver, &flow->lookup, flow->remote.name, ns_t_a);
}

static void resolved(struct lookup *lookup, const struct answer *answer)
{
    struct flow *flow = container_of(lookup, struct flow, lookup);

    if (answer->ipv6_only) {
        deny(flow, (struct verdict){.reason = VERDICT_IPV6_ONLY}, NULL);
    } else if (!answer->count) {
        drop(flow, "unresolved");
    } else {
        flow->remote.address = answer->addresses[0];
        for (unsigned i = MIN(answer->count - 1, SPARE_ADDRESSES_MAX); i; i--)
            flow->spare_addresses[flow->spare_count++] = answer->addresses[i];
        advance(flow);
    }
}

static bool descriptors_are_short(struct broker *broker)
{
    if (!broker->flows.descriptor_limit)
        broker->flows.descriptor_limit = limits_raise(RLIMIT_NOFILE);
    return broker->flows.count + DESCRIPTORS_KEPT > broker->flows.descriptor_limit;
}

/* False if the report names nothing that could be dialled. */
static bool read_destination(struct broker *broker, struct remote *remote,
                             const struct net_report *report)
{
    uint32_t address = report->open.address;
    const struct known_name *known = names_next(&broker->names, address, NULL);

    remote->protocol = report->open.protocol == IPPROTO_TCP    ? RULE_TCP
                       : report->open.protocol == IPPROTO_UDP  ? RULE_UDP
                       : report->open.protocol == IPPROTO_ICMP ? RULE_PING
                                                               : 0;
    remote->port = report->open.port;
    remote->address = address == NET_GATEWAY_ADDRESS ? INADDR_LOOPBACK
                      : names_is_stand_in(address)   ? 0
                                                     : address;
    if (known) {
        replace_name(&remote->name, known->text);
        names_learn(&broker->names, remote->name, address);
    }
    return remote->protocol && (remote->protocol == RULE_PING) == !remote->port &&
           (remote->address || remote->name);
}

void flows_open(struct broker *broker, const struct net_report *report)
{
    if (NET_SLOT(report->id) >= NET_FLOWS_MAX || broker->flows.slots[NET_SLOT(report->id)])
        return;

    struct flow *flow = broker->flows.slots[NET_SLOT(report->id)] = must_alloc(sizeof(*flow));
    flow->broker = broker;
    flow->dial.resolver = &broker->resolver;
    flow->id = report->id;
    flow->socket = -1;
    flow->began = clock_ns();
    flow->lookup.answered = resolved;
    flow->dial.done = dialled;
    LIST_INSERT_HEAD(&broker->flows.all, flow, link);
    broker->flows.count++;
    if (!read_destination(broker, &flow->remote, report)) {
        drop(flow, NULL);
    } else if (descriptors_are_short(broker)) {
        log_limited("refused a connection: too many are open for `ulimit -Hn`");
        drop(flow, "over-limit");
    } else {
        advance(flow);
    }
}

static struct flow *find(struct broker *broker, uint32_t id)
{
    struct flow *flow = NET_SLOT(id) < NET_FLOWS_MAX ? broker->flows.slots[NET_SLOT(id)] : NULL;

    return flow && flow->id == id ? flow : NULL;
}

static struct verdict judge_as(const struct flow *flow, const char *name)
{
    struct remote remote = flow->remote;

    remote.name = name;
    return judge_name(&flow->broker->policy, &remote);
}

static struct verdict judge_connected(const struct flow *flow)
{
    struct verdict verdict = judge(&flow->broker->policy, &flow->remote, flow->excused);

    if (!verdict.reason && flow->stray_name)
        return judge_as(flow, flow->stray_name);
    /* Where the traffic was not read, it may be for any name that the address is known by. */
    for (const struct known_name *known = NULL;
         !verdict.reason && !flow->names_checked &&
         (known = names_next(&flow->broker->names, flow->remote.address, known));)
        verdict = judge_as(flow, known->text);
    return verdict;
}

/* The traffic is not for the name that the flow was let through under. */
static void change_name(struct flow *flow, const char *name)
{
    bool known = name && names_has(&flow->broker->names, name, flow->remote.address);

    if (flow->remote.name)
        flow->excused = 0;
    replace_name(&flow->remote.name, known ? name : NULL);
    replace_name((const char **)&flow->stray_name, known ? NULL : name);
}

/* Says why an address that no rule opens by itself was not opened by the name in the traffic. */
static struct verdict explain(const struct flow *flow)
{
    struct remote claimed = flow->remote;

    claimed.name = flow->stray_name;
    if (!claimed.name)
        return (struct verdict){.reason = VERDICT_UNNAMED};
    struct verdict verdict = judge(&flow->broker->policy, &claimed, 0);
    return verdict.reason ? verdict : (struct verdict){.reason = VERDICT_MISPLACED};
}

void flows_named(struct broker *broker, const struct net_report *report)
{
    struct flow *flow = find(broker, report->id);

    if (!flow || flow->state != CONNECTED || !flow->names_checked)
        return;
    if (report->claim >= NET_CLAIM_INVALID) {
        deny(flow, (struct verdict){.reason = VERDICT_MALFORMED}, NULL);
        return;
    }

    /* ssh and the like give no name. On the web's ports, that would be a way around the check. */
    bool needs_name =
        report->claim != NET_CLAIM_OTHER || flow->remote.port == 80 || flow->remote.port == 443;
    const char *name = hostname_is_valid(report->name) ? report->name : NULL;
    AUTO_FREE char *earlier = flow->remote.name ? must_format("%s", flow->remote.name) : NULL;
    if (needs_name && (!name || !earlier || strcmp(name, earlier) != 0))
        change_name(flow, name);

    struct verdict verdict = judge_connected(flow);
    if (verdict.reason == VERDICT_ALLOWED) {
        order(broker, NET_PASS, flow->id);
        return;
    }
    if (verdict.reason != VERDICT_RULE && !flow->remote.name) {
        verdict = explain(flow);
        replace_name(&flow->remote.name, earlier);
    }
    deny(flow, verdict, NULL);
}

void flows_keep_alive(struct broker *broker, const struct net_report *report)
{
    const struct flow *flow = find(broker, report->id);

    if (flow && flow->state == CONNECTED && flow->remote.protocol == RULE_TCP)
        socket_keep_alive(flow->socket, report->idle_seconds);
}

static void end(struct flow *flow, const char *ending, uint64_t sent, uint64_t received)
{
    struct broker *broker = flow->broker;
    struct remote remote = flow->remote;

    remote.name = flow->stray_name ?: remote.name;
    if (flow->state == DROPPED)
        ending = flow->ending;
    if (ending)
        audit_flow(&broker->audit, &remote, &(struct audit_totals){flow->began, sent, received},
                   ending);
    broker->flows.slots[NET_SLOT(flow->id)] = NULL;
    LIST_REMOVE(flow, link);
    broker->flows.count--;
    free((char *)flow->remote.name);
    free(flow->stray_name);
    free(flow);
}

void flows_close(struct broker *broker, const struct net_report *report)
{
    static const char *const endings[] = {
        [NET_ENDED] = "closed",
        [NET_GUEST_RESET] = "guest-reset",
        [NET_HOST_RESET] = "remote-reset",
        [NET_DROPPED] = "over-limit",
    };
    struct flow *flow = find(broker, report->id);

    if (!flow)
        return;
    if (flow->state == WAITING) /* the guest gave up before the user answered */
        deny(flow, judge(&broker->policy, &flow->remote, flow->excused), NULL);
    release(flow, report->close.ending != NET_ENDED);
    end(flow, endings[MIN(report->close.ending, NET_DROPPED)], report->close.sent,
        report->close.received);
}

void flows_judge_again(struct broker *broker)
{
    struct verdict verdict;
    struct flow *flow;

    LIST_FOREACH (flow, &broker->flows.all, link) {
        if (flow->state == WAITING)
            advance(flow);
        else if (flow->state != DROPPED && (verdict = judge_connected(flow)).reason)
            deny(flow, verdict, NULL);
    }
}

void flows_close_all(struct broker *broker)
{
    for (struct flow *flow = LIST_FIRST(&broker->flows.all), *next; flow; flow = next) {
        next = LIST_NEXT(flow, link);
        release(flow, false);
        end(flow, "sandbox-stopped", 0, 0);
    }
}
