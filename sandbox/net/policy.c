/* The user's network settings. They come from the options and the control socket. */
#include "sandbox/net/policy.h"

#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "proto/net.h"
#include "sandbox/net/presets.h"
#include "sandbox/net/secrets.h"

static const char *const mode_names[] = {"allowlist", "open", "none"};

static struct policy_sources sources;
static enum policy_mode mode;
static struct rules table; /* it has no index while it is out of date */

static const char *string_at(const json_t *array, size_t index)
{
    return json_string_value(json_array_get(array, index)) ?: "";
}

static json_t *array_in(json_t *object, const char *key)
{
    if (!json_is_array(json_object_get(object, key)))
        json_object_set_new(object, key, json_array());
    return json_object_get(object, key);
}

static int parse_line(struct rule *rule, const char *line, struct error *err)
{
    bool allow = !strncmp(line, "allow ", 6);

    if (!allow && strncmp(line, "deny ", 5) != 0)
        return error_set(err, "\"%s\" starts with neither allow nor deny", line);
    if (rule_parse(rule, allow, strchr(line, ' ') + 1, err) < 0)
        return -1;
    if (allow && !rule->inbound && mode == POLICY_NONE)
        return error_set(err,
                         "\"%s\" can have no effect with --net none; to allow nothing else, "
                         "use --drop-preset all in its place",
                         line);
    if (!rule->inbound && rule->address == NET_GATEWAY_ADDRESS)
        return error_set(err,
                         "\"%s\" names the gateway, which stands for the host's loopback; "
                         "write 127.0.0.1, or use --host-port",
                         line);
    return 0;
}

static int parse_host_port(struct rule *rule, const char *text, struct error *err)
{
    AUTO_FREE char *copy = must_format("%s", text);
    AUTO_FREE char *loopback = must_format("127.0.0.1:%s/tcp", text);
    uint64_t port;

    if (text_to_number(text_trim(copy), 1, UINT16_MAX, &port, err) < 0)
        return error_wrap(err, "bad --host-port");
    if (port == 53)
        return error_set(err, "--host-port 53 is not possible: the gateway answers DNS itself");
    return rule_parse(rule, true, loopback, err);
}

static int append_all(const json_t *texts,
                      int (*parse)(struct rule *, const char *, struct error *), const char *origin,
                      struct error *err)
{
    struct rule rule;

    for (size_t i = 0; i < json_array_size(texts); i++) {
        if (parse(&rule, string_at(texts, i), err) < 0)
            return -1;
        if (table.count == POLICY_RULES_MAX)
            return error_set(err, "a sandbox has at most %d network rules", POLICY_RULES_MAX);
        rule.origin = origin;
        if (rules_append(&table, &rule, err) < 0)
            return -1;
    }
    return 0;
}

/* Starts the table again, with all but the presets. */
static int read_rules(const json_t *live_lines, struct error *err)
{
    json_auto_t *secret_lines = secrets_lines();

    rules_free(&table);
    if (append_all(live_lines, parse_line, "live", err) < 0 ||
        append_all(json_object_get(sources.spec, "rules"), parse_line, "options", err) < 0 ||
        append_all(secret_lines, parse_line, "secret", err) < 0)
        return -1;
    return append_all(json_object_get(sources.spec, "host-port"), parse_host_port, "host-port",
                      err);
}

int policy_open(const struct policy_sources *given, struct error *err)
{
    const char *name = json_string_value(json_object_get(given->spec, "net")) ?: mode_names[0];
    const json_t *dropped = json_object_get(given->spec, "drop-preset");

    sources = *given;
    for (mode = 0; strcmp(name, mode_names[mode]) != 0; mode++)
        if (mode == POLICY_NONE)
            return error_set(err, "--net is allowlist, open or none, not \"%s\"", name);
    for (size_t i = 0; i < json_array_size(dropped); i++)
        if (presets_check_name(string_at(dropped, i), err) < 0)
            return -1;
    /* A sandbox that is started again with no network forgets what was allowed live. */
    json_t *lines = array_in(sources.live, "rules");
    for (size_t i = json_array_size(lines); mode == POLICY_NONE && i--;)
        if (!strncmp(string_at(lines, i), "allow ", 6) && !strstr(string_at(lines, i), " in:"))
            json_array_remove(lines, i);
    return read_rules(lines, err);
}

enum policy_mode policy_mode(void)
{
    return mode;
}

bool policy_is_off(void)
{
    return json_is_true(json_object_get(sources.live, "off"));
}

void policy_set_off(bool off)
{
    json_object_set_new(sources.live, "off", json_boolean(off));
}

const struct rules *policy_rules(void)
{
    if (table.index)
        return &table;

    json_auto_t *urls = sources.image_sources ? sources.image_sources() : NULL;
    struct error err;

    /* All that was checked is added first, so a failure can only leave out rules that allow. */
    if (read_rules(json_object_get(sources.live, "rules"), &err) < 0 ||
        (mode != POLICY_NONE && presets_append(&table, sources.spec, urls, &err) < 0))
        log_line("%s", err.text);
    rules_index(&table);
    return &table;
}

json_t *policy_host_ports(void)
{
    const json_t *texts = json_object_get(sources.spec, "host-port");
    json_t *ports = json_array();

    for (size_t i = 0; i < json_array_size(texts); i++)
        json_array_append_new(ports, json_integer(strtol(string_at(texts, i), NULL, 10)));
    return ports;
}

json_t *policy_describe(void)
{
    const struct rules *rules = policy_rules();
    json_t *list = json_array();
    char text[RULE_TEXT_SIZE];

    for (const struct rule *rule = rules->list; rule < rules->list + rules->count; rule++)
        json_array_append_new(list,
                              json_pack("{ss ss ss}", "action", rule->allow ? "allow" : "deny",
                                        "rule", rule_format(rule, text), "from", rule->origin));
    return json_pack("{ss sb so}", "mode", mode_names[mode], "on", !policy_is_off(), "rules", list);
}

/* Adds the line's one spelling to `lines`, unless an earlier line has the same rule. */
static int add_unless_shadowed(json_t *lines, json_t *seen, const char *line, struct error *err)
{
    char text[RULE_TEXT_SIZE];
    struct rule rule;

    if (parse_line(&rule, line, err) < 0)
        return -1;
    AUTO_FREE char *key = must_format("%s %d", rule_format(&rule, text), rule.protocols);
    if (!json_object_get(seen, key))
        json_array_append_new(lines, json_sprintf("%s %s", rule.allow ? "allow" : "deny", text));
    return json_object_set_new(seen, key, json_true());
}

int policy_add(const json_t *lines, bool replace, struct error *err)
{
    const json_t *older = replace ? NULL : json_object_get(sources.live, "rules");
    json_auto_t *merged = json_array(), *seen = json_object();

    for (size_t i = 0; i < json_array_size(lines); i++)
        if (add_unless_shadowed(merged, seen, string_at(lines, i), err) < 0)
            return -1;
    for (size_t i = 0; i < json_array_size(older); i++)
        if (add_unless_shadowed(merged, seen, string_at(older, i), err) < 0)
            return -1;
    if (read_rules(merged, err) < 0)
        return -1;
    return json_object_set(sources.live, "rules", merged);
}

int policy_set_options(json_t *lines, struct error *err)
{
    json_auto_t *earlier = json_incref(array_in(sources.spec, "rules"));

    json_object_set(sources.spec, "rules", lines);
    if (read_rules(json_object_get(sources.live, "rules"), err) == 0)
        return 0;
    json_object_set(sources.spec, "rules", earlier);
    return -1;
}

static unsigned remove_lines(json_t *lines, const char *wanted)
{
    char text[RULE_TEXT_SIZE];
    unsigned removed = 0;
    struct error err;
    struct rule rule;

    for (size_t i = json_array_size(lines); i--;)
        if (parse_line(&rule, string_at(lines, i), &err) == 0 &&
            !strcmp(rule_format(&rule, text), wanted))
            removed += json_array_remove(lines, i) == 0;
    return removed;
}

int policy_remove(const char *text, struct error *err)
{
    char wanted[RULE_TEXT_SIZE];
    unsigned removed = 0;
    struct rule rule;

    /* "a.com/tcp" is spelt differently as a rule that allows and as one that denies. */
    for (int allow = 0; allow < 2; allow++) {
        if (rule_parse(&rule, allow, text, err) < 0)
            return -1;
        removed += remove_lines(json_object_get(sources.live, "rules"), rule_format(&rule, wanted));
        removed += remove_lines(json_object_get(sources.spec, "rules"), wanted);
    }
    if (!removed && presets_check_name(text, err) < 0)
        return error_set(err,
                         "\"%s\" is neither a rule that you gave nor a preset; `net list` "
                         "shows them, and `net deny` overrides any rule",
                         text);
    if (!removed)
        json_array_append_new(array_in(sources.spec, "drop-preset"), json_string(text));
    rules_free(&table);
    return 0;
}
