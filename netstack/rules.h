/* An ordered table of rules, in which the first match wins. Zeroed, it is empty. */
#pragma once

#include "netstack/rules_text.h"

#define RULES_MAX 65536 /* a rule takes about 400 bytes */

struct rules {
    struct rule *list;
    unsigned count;
    struct rules_index *index;
};

struct rules_query {
    const char *name; /* a valid host name, or NULL */
    uint32_t address; /* or 0, which only `*` matches */
    uint16_t port;
    uint8_t protocol;
    bool inbound;
    bool specific_only; /* pass over the rules that are not `specific` */
};

/* Adds a rule at the end. Lookups see it after the next rules_index. */
int rules_append(struct rules *rules, const struct rule *rule, struct error *err);
void rules_index(struct rules *rules);
void rules_free(struct rules *rules);

/* The first rule that matches, or NULL: the default action is the caller's. */
const struct rule *rules_match(const struct rules *rules, const struct rules_query *query);
/* The first rule that allows `name` on any port, be it as a wildcard or as `*`; or NULL. */
const struct rule *rules_first_allowing(const struct rules *rules, const char *name);
/* Whether a rule that denies some name comes before `rule`, or anywhere if that is NULL. */
bool rules_deny_names_before(const struct rules *rules, const struct rule *rule);
