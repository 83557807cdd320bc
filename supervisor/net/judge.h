/* What the policy says of one connection, or of one name. */
#pragma once

#include "supervisor/net/policy.h"

enum verdict_reason {
    VERDICT_ALLOWED,
    VERDICT_UNLISTED,
    VERDICT_RULE,
    VERDICT_PRIVATE,
    VERDICT_OFF,
    VERDICT_NO_NETWORK,
    VERDICT_UNNAMED,   /* an address that only a name opens, and no name in the traffic */
    VERDICT_MISPLACED, /* an allowed name in the traffic, at an address that is not its own */
    VERDICT_MALFORMED,
    VERDICT_IPV6_ONLY,
    VERDICT_PROXY,
};

struct verdict {
    enum verdict_reason reason;
    const struct rule *rule; /* the one that decided, if any; valid until the policy changes */
    bool is_stray;           /* the name is only claimed, for an address that is not its own */
};

/* The other end of a connection. For an inbound one: the client's address and the host's port. */
struct remote {
    const char *name; /* or NULL */
    uint32_t address; /* or 0, while only the name is known */
    uint16_t port;
    uint8_t protocol; /* an enum rule_protocol, or 0 for a lookup */
    bool inbound;
};

/* `excused` holds BIT(reason) for each denial that the user has waived for this connection. */
struct verdict judge(struct policy *policy, const struct remote *remote, unsigned excused);
/* Whether the name may be asked of the host's resolver. */
struct verdict judge_lookup(struct policy *policy, const char *name);
/* Whether a rule for names denies this one. Its address may be anything. */
struct verdict judge_name(struct policy *policy, const struct remote *remote);
/* Whether the verdict on an allowed connection could change with the name in its traffic. */
bool judge_needs_name(struct policy *policy, const struct remote *remote, unsigned excused);
