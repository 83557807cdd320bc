/* Rules as text, and the table against a plain walk of the same rules. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "netstack/rules.h"

#include <cmocka.h>

static void add(struct rules *rules, bool allow, const char *text)
{
    struct error err;
    struct rule rule;

    if (rule_parse(&rule, allow, text, &err) < 0 || rules_append(rules, &rule, &err) < 0)
        fail_msg("%s", err.text);
}

static void pasted_rules_mean_the_obvious_thing(void **state)
{
    static const char *const cases[][2] = {
        {"  Example.COM.  ", "example.com"},
        {"example.com/", "example.com"},
        {"example.com/tcp", "example.com"},
        {"example.com.:443", "example.com:443"},
        {"example.com : 80 - 90 / UDP", "example.com:80-90/udp"},
        {"example.com:*", "example.com"},
        {"*.Example.com", "*.example.com"},
        {"HTTPS://Example.com/a/b?c=d:1#e", "example.com:443"},
        {"http://user:p@ss@example.com:8080/tcp", "example.com:8080"},
        {"http://example.com/@other.com", "example.com:80"},
        {"ssh://git@example.com/a.git", "example.com:22"},
        {"postgres://db.example:5432/x", "db.example:5432"},
        {"http://10.1.2.3/8", "10.1.2.3:80/tcp"},
        {"udp://10.1.2.3:53", "10.1.2.3:53/udp"},
        {"10.1.2.3/32", "10.1.2.3"},
        {"10.0.0.0/8:5432/tcp", "10.0.0.0/8:5432/tcp"},
        {"0.0.0.0/0", "*"},
        {"*:443", "*:443"},
        {"IN: 192.168.0.0/16:8000-9000", "in:192.168.0.0/16:8000-9000"},
        {"_srv.1password.0xygen", "_srv.1password.0xygen"},
    };
    char text[RULE_TEXT_SIZE];
    struct error err;
    struct rule rule;

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        for (int spelling = 0; spelling < 2; spelling++) {
            if (rule_parse(&rule, true, cases[i][spelling], &err) < 0)
                fail_msg("%s", err.text);
            assert_string_equal(rule_format(&rule, text), cases[i][1]);
        }
    }
}

static void rules_that_could_not_work_are_refused_with_the_reason(void **state)
{
    static const char *const cases[][2] = {
        {"", "names no host"},
        {":443", "names no host"},
        {"a.com b.com", "one target"},
        {"a.com,b.com", "one target"},
        {"a.com:", "bad port"},
        {"a.com:0", "bad port"},
        {"a.com:65536", "bad port"},
        {"a.com:80,443", "bad port"},
        {"a.com:80/sctp", "bad port"},
        {"a.com:90-80", "backwards"},
        {"a.com/owner/repo", "paths"},
        {"*/8", "paths"},
        {"a..com", "between dots"},
        {"a.com..", "between dots"},
        {"a$b.com", "letters"},
        {".a.com", "write *.a.com"},
        {"*a.com", "whole first label"},
        {"a.*.com", "whole first label"},
        {"10.*", "whole first label"},
        {"*.", "whole first label"},
        {"b\303\274cher.example", "xn--"},
        {"10.1.2", "four numbers"},
        {"010.1.2.3", "four numbers"},
        {"256.1.2.3", "four numbers"},
        {"0x7f000001", "four numbers"},
        {"10.1.2.3/8", "10.0.0.0/8"},
        {"10.0.0.0/33", "prefix length"},
        {"2001:db8::1", "IPv4"},
        {"http://[::1]:80/", "IPv4"},
        {"in:a.com", "client's address"},
        {"localhost:3000", "--host-port"},
        {"git@a.com:owner/repo.git", "host and port alone"},
        {"gopher://a.com", "add it"},
        {"https://a.com\\@b.com", "backslash"},
    };
    struct error err;
    struct rule rule;

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        if (rule_parse(&rule, true, cases[i][0], &err) == 0)
            fail_msg("\"%s\" was accepted", cases[i][0]);
        if (!strstr(err.text, cases[i][1]))
            fail_msg("%s", err.text);
    }
}

static void names_end_at_the_limits_of_dns(void **state)
{
    char name[HOSTNAME_SIZE + 1] = "";

    (void)state;
    memset(name, 'a', 63);
    assert_true(hostname_is_valid(name));
    name[63] = 'a';
    assert_false(hostname_is_valid(name));
    for (int i = 0; i < HOSTNAME_SIZE - 1; i++)
        name[i] = i % 10 == 9 ? '.' : 'a';
    assert_true(hostname_is_valid(name));
    name[HOSTNAME_SIZE - 1] = 'a';
    assert_false(hostname_is_valid(name));
}

static int match(const struct rules *rules, const char *name, enum rule_protocol protocol)
{
    struct rules_query query = {.name = name, .port = 443, .protocol = protocol};
    const struct rule *rule = rules_match(rules, &query);

    return rule ? (int)(rule - rules->list) : -1;
}

static void names_match_by_whole_labels(void **state)
{
    struct rules rules = {0};

    (void)state;
    add(&rules, false, "bad.a.com");
    add(&rules, true, "*.a.com");
    add(&rules, true, "b.com");
    rules_index(&rules);
    assert_int_equal(match(&rules, "bad.a.com", RULE_TCP), 0);
    assert_int_equal(match(&rules, "bad.a.com", RULE_UDP), 0);
    assert_int_equal(match(&rules, "x.bad.a.com", RULE_TCP), 1);
    assert_int_equal(match(&rules, "a.com", RULE_TCP), -1);
    assert_int_equal(match(&rules, "xa.com", RULE_TCP), -1);
    assert_int_equal(match(&rules, "b.com", RULE_TCP), 2);
    assert_int_equal(match(&rules, "b.com", RULE_UDP), -1);
    assert_int_equal(match(&rules, "x.b.com", RULE_TCP), -1);
    assert_int_equal(match(&rules, "b.com.x", RULE_TCP), -1);
    assert_false(rules_deny_names_before(&rules, &rules.list[0]));
    assert_true(rules_deny_names_before(&rules, &rules.list[1]));
    rules_free(&rules);
}

static unsigned pick(unsigned count)
{
    return (unsigned)random() % count;
}

static void random_name(char *name)
{
    for (unsigned labels = 1 + pick(4); labels--;)
        name += sprintf(name, "%c%s", 'a' + pick(3), labels ? "." : "");
}

static uint32_t random_address(void)
{
    return ((uint32_t)random() << 1 & 0x81818181) | 0x02000000;
}

static struct rule random_rule(void)
{
    struct rule rule = {.allow = pick(2), .specific = pick(2), .target = pick(3)};

    rule.protocols = 1 + pick(RULE_ANY_PROTOCOL);
    rule.first_port = pick(6);
    rule.last_port = rule.first_port ? rule.first_port + pick(2) : UINT16_MAX;
    if (rule.target == RULE_RANGE) {
        rule.inbound = !pick(4);
        rule.prefix = pick(33);
        rule.address = address_prefix(random_address(), rule.prefix);
    } else {
        random_name(rule.name);
    }
    return rule;
}

static bool names_target(const struct rule *rule, const char *name, uint32_t address)
{
    if (rule->target == RULE_RANGE)
        return !rule->prefix || (address && (address ^ rule->address) >> (32 - rule->prefix) == 0);
    if (!name || rule->target == RULE_NAME)
        return name && !strcmp(name, rule->name);
    for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.'))
        if (!strcmp(dot + 1, rule->name))
            return true;
    return false;
}

static void compare_with_a_walk(const struct rules *rules)
{
    const struct rule *matching = NULL, *allowing = NULL;
    char name[16];
    struct rules_query query = {pick(4) ? name : NULL,
                                pick(4) ? random_address() : 0,
                                pick(8),
                                1 << pick(3),
                                !pick(4),
                                !pick(4)};

    random_name(name);
    for (unsigned i = rules->count; i--;) {
        const struct rule *rule = &rules->list[i];

        if (rule->allow && !rule->inbound && names_target(rule, name, 0))
            allowing = rule;
        if (names_target(rule, query.name, query.address) && rule->inbound == query.inbound &&
            rule->protocols & query.protocol && query.port >= rule->first_port &&
            query.port <= rule->last_port && (rule->specific || !query.specific_only))
            matching = rule;
    }
    assert_ptr_equal(rules_match(rules, &query), matching);
    assert_ptr_equal(rules_first_allowing(rules, name), allowing);
}

static void the_index_finds_what_a_walk_finds(void **state)
{
    struct error err;

    (void)state;
    srandom(1);
    for (unsigned count = 0; count < 300; count++) {
        struct rules rules = {0};

        while (rules.count < count) {
            struct rule rule = random_rule();

            assert_int_equal(rules_append(&rules, &rule, &err), 0);
        }
        rules_index(&rules);
        for (int i = 0; i < 200; i++)
            compare_with_a_walk(&rules);
        rules_free(&rules);
    }
}

static void a_full_table_refuses_more(void **state)
{
    struct rules rules = {0};
    struct rule rule = {0};
    struct error err;

    (void)state;
    while (rules_append(&rules, &rule, &err) == 0)
        continue;
    assert_int_equal(rules.count, RULES_MAX);
    assert_non_null(strstr(err.text, "at most 65536"));
    rules_free(&rules);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pasted_rules_mean_the_obvious_thing),
        cmocka_unit_test(rules_that_could_not_work_are_refused_with_the_reason),
        cmocka_unit_test(names_end_at_the_limits_of_dns),
        cmocka_unit_test(names_match_by_whole_labels),
        cmocka_unit_test(the_index_finds_what_a_walk_finds),
        cmocka_unit_test(a_full_table_refuses_more),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
