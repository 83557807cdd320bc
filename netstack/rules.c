/*
 * The rule table. A lookup does not walk the rules: it makes the few keys under which a matching
 * rule could be filed (the name, each of its suffixes, the address's prefixes), and takes the
 * earliest rule found under any of them. Keys are hashes, so every find is checked in full.
 *
 * A rule for one port is filed under its target and that port, any other under its target alone.
 * Only rules that share both a target and a key, such as many port ranges of one host, are walked.
 */
#include "netstack/rules.h"

#include <string.h>

#define NONE UINT32_MAX
#define ANY_ALLOWED_PORT 0x10000 /* in place of a port: files a target's first allowing rule */
#define HINT_STRIDE 8

struct slot {
    uint32_t tag;   /* the upper half of the key, or 0 in a free slot */
    uint32_t first; /* the earliest rule with this key */
};

struct rules_index {
    uint32_t mask;
    uint32_t first_denied_name;
    struct slot *slots;
    uint8_t *targets; /* a bit for each target's hash: most probes end here, in the cache */
    uint32_t *next;   /* for each rule, the following one with the same key */
    /*
     * Which prefix lengths are worth a probe. A rule for a /20 sets one of the bits for lengths 17
     * to 24, in the byte that its first 16 bits hash to.
     */
    uint8_t *hints;
};

/* A lookup in progress. */
struct search {
    const struct rules *rules;
    const struct rules_query *query; /* its name and address alone, if `any_allowed_port` */
    bool any_allowed_port;
    uint32_t best;
};

static uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

static uint64_t range_hash(uint32_t address, unsigned prefix, bool inbound)
{
    return mix(1 + inbound, (uint64_t)address_prefix(address, prefix) << 16 | prefix << 8);
}

/* Names are hashed from their end, so that one pass gives the hash of every suffix. */
static uint64_t target_hash(const struct rule *rule)
{
    uint64_t hash = 0;

    if (rule->target == RULE_RANGE)
        return range_hash(rule->address, rule->prefix, rule->inbound);
    for (size_t i = strlen(rule->name); i--;)
        hash = mix(hash, (uint8_t)rule->name[i]);
    return rule->target == RULE_WILDCARD ? mix(hash, '.') : hash;
}

static uint32_t key_tag(uint64_t key)
{
    return (uint32_t)(key >> 32) | 1;
}

/* The slot that holds `key`, or the free one where it belongs. */
static struct slot *find_slot(const struct rules_index *index, uint64_t key)
{
    for (uint32_t at = (uint32_t)key;; at++) {
        struct slot *slot = &index->slots[at & index->mask];

        if (!slot->tag || slot->tag == key_tag(key))
            return slot;
    }
}

static uint8_t *find_hint(const struct rules_index *index, uint32_t address, unsigned stem)
{
    return &index->hints[range_hash(address, stem, false) & index->mask];
}

/* Puts a rule first under its key, and returns the one that was. */
static uint32_t file_rule(struct rules_index *index, uint64_t key, uint32_t number)
{
    struct slot *slot = find_slot(index, key);
    uint32_t earlier = slot->tag ? slot->first : NONE;

    *slot = (struct slot){key_tag(key), number};
    return earlier;
}

static void free_index(struct rules *rules)
{
    if (!rules->index)
        return;
    free(rules->index->slots);
    free(rules->index->targets);
    free(rules->index->next);
    free(rules->index->hints);
    free(rules->index);
}

void rules_index(struct rules *rules)
{
    struct rules_index *index = must_alloc(sizeof(*index));
    size_t size = 64;

    while (size < (size_t)rules->count * 3) /* a rule has at most two keys */
        size *= 2;
    index->mask = (uint32_t)size - 1;
    index->first_denied_name = NONE;
    index->slots = must_alloc(size * sizeof(*index->slots));
    index->targets = must_alloc(size);
    index->next = must_alloc((rules->count + 1) * sizeof(*index->next));
    index->hints = must_alloc(size);

    for (uint32_t number = rules->count; number--;) {
        const struct rule *rule = &rules->list[number];
        uint64_t target = target_hash(rule);
        uint16_t port = rule->first_port == rule->last_port ? rule->first_port : 0;

        index->targets[target & index->mask] |= BIT(target >> 61);
        index->next[number] = file_rule(index, mix(target, port), number);
        if (rule->allow && !rule->prefix)
            file_rule(index, mix(target, ANY_ALLOWED_PORT), number);
        if (!rule->allow && rule->target != RULE_RANGE)
            index->first_denied_name = number;
        if (rule->prefix) {
            unsigned beyond_stem = (rule->prefix - 1U) % HINT_STRIDE;

            *find_hint(index, rule->address, rule->prefix - 1U - beyond_stem) |= BIT(beyond_stem);
        }
    }
    free_index(rules);
    rules->index = index;
}

int rules_append(struct rules *rules, const struct rule *rule, struct error *err)
{
    if (rules->count == RULES_MAX)
        return error_set(err, "a sandbox has at most %d network rules", RULES_MAX);
    if (powerof2(rules->count))
        rules->list = must_realloc(rules->list, MAX(1, 2 * (size_t)rules->count) * sizeof(*rule));
    rules->list[rules->count++] = *rule;
    return 0;
}

void rules_free(struct rules *rules)
{
    free_index(rules);
    free(rules->list);
    *rules = (struct rules){0};
}

/* `name` is the part of the query's name that the key was made from, or NULL for a range. */
static bool covers(const struct rule *rule, const struct search *search, const char *name)
{
    const struct rules_query *query = search->query;

    if (rule->inbound != query->inbound || (query->specific_only && !rule->specific))
        return false;
    if (!search->any_allowed_port &&
        (!(rule->protocols & query->protocol) || query->port < rule->first_port ||
         query->port > rule->last_port))
        return false;
    if (!name)
        return rule->target == RULE_RANGE &&
               address_prefix(query->address, rule->prefix) == rule->address;
    return rule->target == (name == query->name ? RULE_NAME : RULE_WILDCARD) &&
           !strcmp(rule->name, name);
}

static void try_key(struct search *search, uint64_t key, const char *name)
{
    const struct rules_index *index = search->rules->index;
    const struct slot *slot = find_slot(index, key);

    for (uint32_t at = slot->tag ? slot->first : NONE; at < search->best; at = index->next[at]) {
        if (covers(&search->rules->list[at], search, name)) {
            search->best = at;
            return;
        }
    }
}

static void try_target(struct search *search, uint64_t target, const char *name)
{
    const struct rules_index *index = search->rules->index;

    if (!(index->targets[target & index->mask] & BIT(target >> 61)))
        return;
    if (search->any_allowed_port) {
        try_key(search, mix(target, ANY_ALLOWED_PORT), name);
    } else {
        try_key(search, mix(target, search->query->port), name);
        try_key(search, mix(target, 0), name);
    }
}

static void try_name(struct search *search, const char *name)
{
    uint64_t hash = 0;

    for (size_t i = strlen(name); i--;) {
        hash = mix(hash, (uint8_t)name[i]);
        if (name[i] == '.')
            try_target(search, hash, name + i + 1);
    }
    try_target(search, hash, name);
}

static void try_address(struct search *search, uint32_t address)
{
    for (unsigned stem = 0; stem < 32; stem += HINT_STRIDE) {
        for (unsigned hint = *find_hint(search->rules->index, address, stem); hint;
             hint &= hint - 1) {
            unsigned prefix = stem + 1 + (unsigned)__builtin_ctz(hint);

            try_target(search, range_hash(address, prefix, search->query->inbound), NULL);
        }
    }
}

static const struct rule *run(struct search search)
{
    const struct rules_query *query = search.query;

    if (!search.rules->index)
        return NULL;
    search.best = NONE;
    try_target(&search, range_hash(0, 0, query->inbound), NULL);
    if (query->name)
        try_name(&search, query->name);
    if (query->address)
        try_address(&search, query->address);
    return search.best == NONE ? NULL : &search.rules->list[search.best];
}

const struct rule *rules_match(const struct rules *rules, const struct rules_query *query)
{
    return run((struct search){.rules = rules, .query = query});
}

const struct rule *rules_first_allowing(const struct rules *rules, const char *name)
{
    struct rules_query query = {.name = name};

    return run((struct search){.rules = rules, .query = &query, .any_allowed_port = true});
}

bool rules_deny_names_before(const struct rules *rules, const struct rule *rule)
{
    return rules->index &&
           rules->index->first_denied_name < (rule ? (uint32_t)(rule - rules->list) : NONE);
}
