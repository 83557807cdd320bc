/*
 * The first rule that matches the name or the address decides; with none, the mode does. A private
 * address needs more: that the first rule which is specific about it allows it too.
 */
#include "supervisor/net/judge.h"

static const struct rule *match(struct policy *policy, const struct remote *remote,
                                bool specific_only)
{
    struct rules_query query = {
        .name = remote->name,
        .address = remote->address,
        .port = remote->port,
        .protocol = remote->protocol,
        .inbound = remote->inbound,
        .specific_only = specific_only,
    };

    return rules_match(policy_rules(policy), &query);
}

static struct verdict by_rule(const struct rule *rule)
{
    return (struct verdict){.reason = rule->allow ? VERDICT_ALLOWED : VERDICT_RULE, .rule = rule};
}

struct verdict judge(struct policy *policy, const struct remote *remote, unsigned excused)
{
    if (policy->is_off)
        return (struct verdict){.reason = VERDICT_OFF};

    const struct rule *rule = match(policy, remote, false);
    if (rule && (!rule->allow || rule->specific || remote->inbound))
        return by_rule(rule);
    if (remote->inbound)
        return (struct verdict){.reason = VERDICT_ALLOWED};
    if (policy->spec->net == NET_MODE_NONE)
        return (struct verdict){.reason = VERDICT_NO_NETWORK};

    if (remote->address && address_is_guarded(&policy->routes, remote->address)) {
        if ((rule = match(policy, remote, true)))
            return by_rule(rule);
        return (struct verdict){.reason = excused & BIT(VERDICT_PRIVATE) ? VERDICT_ALLOWED
                                                                         : VERDICT_PRIVATE};
    }
    bool allowed = rule || policy->spec->net == NET_MODE_OPEN || excused & BIT(VERDICT_UNLISTED);
    return (struct verdict){.reason = allowed ? VERDICT_ALLOWED : VERDICT_UNLISTED, .rule = rule};
}

/* It may if the first rule that allows it on some port is not shadowed there. */
struct verdict judge_lookup(struct policy *policy, const char *name)
{
    const struct rule *rule = rules_first_allowing(policy_rules(policy), name);
    struct remote probe = {.name = name, .protocol = RULE_TCP};

    if (rule) {
        probe.port = rule->first_port;
        probe.protocol = rule->protocols & RULE_TCP ?: RULE_UDP;
    }
    return judge(policy, &probe, 0);
}

struct verdict judge_name(struct policy *policy, const struct remote *remote)
{
    const struct rule *rule = match(policy, remote, false);

    return rule && rule->target != RULE_RANGE ? by_rule(rule) : (struct verdict){0};
}

bool judge_needs_name(struct policy *policy, const struct remote *remote, unsigned excused)
{
    struct remote nameless = *remote;

    nameless.name = NULL;
    struct verdict verdict = judge(policy, &nameless, remote->name ? 0 : excused);
    if (verdict.reason != VERDICT_ALLOWED)
        return true;
    return rules_deny_names_before(policy_rules(policy), verdict.rule);
}
