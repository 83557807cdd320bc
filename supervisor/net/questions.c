/*
 * A name that is denied is never asked upstream, because its labels could carry data out. Asked for
 * its address, we give a stand-in (names.h), so that the denial comes with a port and can be put to
 * the user while the connection waits.
 */
#include "supervisor/net/questions.h"

#include <arpa/nameser.h>
#include <netinet/in.h>

#include "supervisor/net/broker.h"

#define STAND_IN_TTL 1 /* a rule may open the name at any moment */
#define LOCALHOST_TTL 3600
#define TYPE_SVCB 64 /* RFC 9460 */
#define TYPE_HTTPS 65

static void give_addresses(struct broker *broker, uint32_t id, unsigned rcode,
                           const uint32_t *addresses, unsigned count, uint32_t ttl)
{
    struct net_order order = {NET_ADDRESSES, id, .addresses = {rcode, ttl}};

    orders_send(&broker->orders, &order, -1, addresses, count * sizeof(*addresses));
}

static void give_nothing(struct broker *broker, uint32_t id, unsigned rcode)
{
    give_addresses(broker, id, rcode, NULL, 0, 0);
}

static void give_stand_in(struct broker *broker, uint32_t id, const char *name)
{
    give_addresses(broker, id, ns_r_noerror, &(uint32_t){names_stand_in(&broker->names, name)}, 1,
                   STAND_IN_TTL);
}

static bool means_something_else_to_the_guest(uint32_t address)
{
    return address >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET || names_is_stand_in(address) ||
           !((address ^ NET_GUEST_ADDRESS) & NET_NETMASK);
}

static void answered(struct lookup *lookup, const struct answer *answer)
{
    struct question *question = container_of(lookup, struct question, lookup);
    struct broker *broker = question->broker;

    if (answer->reply) {
        orders_send(&broker->orders, &(struct net_order){.kind = NET_RECORDS, .id = question->id},
                    -1, answer->reply, MIN(answer->reply_size, NET_PAYLOAD_MAX));
        return;
    }
    if (answer->ipv6_only)
        denials_record(&broker->denials, &(struct remote){.name = question->name},
                       (struct verdict){.reason = VERDICT_IPV6_ONLY}, NULL);
    for (unsigned i = 0; i < answer->count; i++) {
        if (means_something_else_to_the_guest(answer->addresses[i])) {
            give_stand_in(broker, question->id, question->name);
            return;
        }
        names_learn(&broker->names, question->name, answer->addresses[i]);
    }
    give_addresses(broker, question->id, answer->rcode, answer->addresses, answer->count,
                   answer->ttl);
}

static bool is_within(const char *name, const char *domain)
{
    size_t length = strlen(name), tail = strlen(domain);

    return length >= tail && !strcmp(name + length - tail, domain) &&
           (length == tail || name[length - tail - 1] == '.');
}

/* What programs ask in passing, and do without: apt's SRV records, and names for addresses. */
static bool is_incidental(const char *name, uint16_t type)
{
    return type == ns_t_ptr || !strncmp(name, "_http._tcp.", 11) ||
           !strncmp(name, "_https._tcp.", 12);
}

static void deny(struct broker *broker, const struct net_report *report, struct verdict verdict)
{
    bool closed = verdict.reason == VERDICT_OFF || verdict.reason == VERDICT_NO_NETWORK;

    if (!is_incidental(report->name, report->question_type))
        denials_record(&broker->denials, &(struct remote){.name = report->name}, verdict, NULL);
    if (report->question_type == ns_t_a && !closed)
        give_stand_in(broker, report->id, report->name);
    else
        give_nothing(broker, report->id, closed ? ns_r_refused : ns_r_nxdomain);
}

void questions_answer(struct broker *broker, const struct net_report *report)
{
    const char *name = report->name;
    uint16_t type = report->question_type;

    if (NET_SLOT(report->id) >= NET_QUESTIONS_MAX ||
        broker->questions.slots[NET_SLOT(report->id)].lookup.query)
        return;
    if (!hostname_is_valid(name)) { /* a proxy would take it for an address */
        give_nothing(broker, report->id, ns_r_nxdomain);
        return;
    }
    if (is_within(name, "localhost")) { /* the guest's own loopback: RFC 6761, 6.3 */
        give_addresses(broker, report->id, ns_r_noerror, &(uint32_t){INADDR_LOOPBACK},
                       type == ns_t_a, LOCALHOST_TTL);
        return;
    }
    /* The guest can reach no IPv6 address; the other two offer ways to hide the server's name. */
    if (type == ns_t_aaaa || type == TYPE_SVCB || type == TYPE_HTTPS) {
        give_nothing(broker, report->id, ns_r_noerror);
        return;
    }

    struct verdict verdict = judge_lookup(&broker->policy, name);
    struct question *question = &broker->questions.slots[NET_SLOT(report->id)];
    if (verdict.reason != VERDICT_ALLOWED) {
        deny(broker, report, verdict);
    } else if (type == ns_t_a &&
               (secrets_have_name(&broker->secrets, name) ||
                upstream_for(&broker->upstreams, &(struct remote){.name = name}))) {
        give_stand_in(broker, report->id, name);
    } else {
        question->broker = broker;
        question->id = report->id;
        question->lookup.answered = answered;
        memcpy(question->name, name, strlen(name) + 1);
        resolver_ask(&broker->resolver, &question->lookup, name, type);
    }
}

void questions_cancel_all(struct broker *broker)
{
    for (size_t i = 0; i < ARRAY_SIZE(broker->questions.slots); i++)
        if (broker->questions.slots[i].lookup.query)
            resolver_cancel(&broker->questions.slots[i].lookup);
}
