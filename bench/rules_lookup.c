/*
 * rules-lookup COUNT matching|unmatched: prints the CPU nanoseconds of one lookup among COUNT
 * rules. The rules are names, wildcards, addresses and ranges of many lengths, in equal parts. Each
 * lookup has a name and an address, as a flow's does; the matching ones are spread over the whole
 * table.
 */
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "netstack/rules.h"

#define QUERIES 4096
#define ROUNDS 100

static uint64_t cpu_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

/* Rules have addresses below 128.0.0.0. */
static struct rule make_rule(unsigned number)
{
    struct rule rule = {.allow = number % 3, .protocols = RULE_TCP, .last_port = UINT16_MAX};

    if (number % 5 < 3)
        rule.first_port = rule.last_port = 443;
    if (number % 4 < 2) {
        rule.target = number % 4 ? RULE_WILDCARD : RULE_NAME;
        snprintf(rule.name, sizeof(rule.name), "%ssite%05u.com", number % 4 ? "" : "www.", number);
    } else {
        rule.prefix = number % 4 == 2 ? 32 : 16 + random() % 16;
        rule.address = address_prefix((uint32_t)random(), rule.prefix);
    }
    return rule;
}

int main(int argc, char **argv)
{
    static struct rules_query queries[QUERIES];
    static char names[QUERIES][sizeof("www.site0000000000.com")];
    unsigned count = argc == 3 ? (unsigned)strtoul(argv[1], NULL, 10) : 0, matched = 0;
    struct rules rules = {0};
    struct error err;

    if (!count || count > RULES_MAX) {
        log_line("usage: rules-lookup COUNT matching|unmatched");
        return 2;
    }
    bool matching = !strcmp(argv[2], "matching");
    while (rules.count < count) {
        struct rule rule = make_rule(rules.count);

        rules_append(&rules, &rule, &err);
    }
    rules_index(&rules);
    for (unsigned i = 0; i < QUERIES; i++) {
        unsigned aim = (unsigned)random() % count;
        uint32_t address = matching ? rules.list[aim].address : 0;

        snprintf(names[i], sizeof(names[i]), "www.site%05u.%s", aim, matching ? "com" : "org");
        queries[i] = (struct rules_query){.name = names[i], .port = 443, .protocol = RULE_TCP};
        queries[i].address = address ?: (uint32_t)random() | UINT32_C(1) << 31;
    }

    uint64_t start = cpu_ns();
    for (unsigned i = 0; i < QUERIES * ROUNDS; i++)
        matched += rules_match(&rules, &queries[i % QUERIES]) != NULL;
    printf("%.1f\n", (double)(cpu_ns() - start) / (QUERIES * ROUNDS));
    rules_free(&rules);
    return matched != (matching ? QUERIES * ROUNDS : 0);
}
