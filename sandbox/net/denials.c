#include "sandbox/net/denials.h"

#include <string.h>

#include "proto/json.h"
#include "sandbox/net/audit.h"

static const struct {
    const char *word, *detail;
    enum {
        NO_REMEDY,
        ALLOW_HOST,
        ALLOW_ADDRESS
    } remedy;
} reasons[] = {
    [VERDICT_UNLISTED] = {"unlisted", "no rule allows it", ALLOW_HOST},
    [VERDICT_RULE] = {"rule", "a rule denies it", NO_REMEDY},
    [VERDICT_PRIVATE] = {"private",
                         "its address is private or the host's own, so a rule must name "
                         "that address",
                         ALLOW_ADDRESS},
    [VERDICT_OFF] = {"off", "the network is switched off", NO_REMEDY},
    [VERDICT_NO_NETWORK] = {"none", "the sandbox has --net none", NO_REMEDY},
    [VERDICT_UNNAMED] = {"unnamed", "the connection gave no server name (SNI or Host)",
                         ALLOW_ADDRESS},
    [VERDICT_MISPLACED] = {"misplaced", "the name did not resolve to the address that was dialled",
                           ALLOW_ADDRESS},
    [VERDICT_MALFORMED] = {"malformed", "its TLS greeting or HTTP request was malformed",
                           ALLOW_ADDRESS},
    [VERDICT_IPV6_ONLY] = {"ipv6", "it has only IPv6 addresses, and the guest has IPv4", NO_REMEDY},
    [VERDICT_PROXY] = {"proxy", "the host's proxy carries only TCP; see NO_PROXY", NO_REMEDY},
};

static json_t *denials; /* an object keeps its order, so the first is the oldest */
static uint64_t total;

static json_t *remedy(const struct remote *remote, enum verdict_reason reason)
{
    bool by_name =
        reasons[reason].remedy == ALLOW_HOST && remote->name && remote->protocol != RULE_PING;
    struct rule rule = {
        .allow = true,
        .protocols = remote->protocol == RULE_UDP ? RULE_UDP
                     : by_name                    ? RULE_TCP
                                                  : RULE_ANY_PROTOCOL,
        .first_port = remote->port,
        .last_port = remote->port,
    };
    char text[RULE_TEXT_SIZE];

    if (reasons[reason].remedy == NO_REMEDY || (!by_name && !remote->address))
        return json_null();
    if (by_name) {
        rule.target = RULE_NAME;
        memcpy(rule.name, remote->name, strlen(remote->name) + 1);
    } else {
        rule.address = remote->address;
        rule.prefix = 32;
    }
    return json_string(rule_format(&rule, text));
}

json_t *denial_describe(const struct remote *remote, struct verdict verdict, const char *detail)
{
    char address[ADDRESS_TEXT_SIZE], text[RULE_TEXT_SIZE];
    bool by_rule = verdict.reason == VERDICT_RULE;

    address_format(remote->address, address);
    return json_pack(
        "{ss so ss ss ss ss so so}",                                     //
        "name", remote->name ?: address,                                 //
        "port", remote->port ? json_integer(remote->port) : json_null(), //
        "protocol", remote->protocol ? rule_protocol_name(remote->protocol) : "dns", "direction",
        remote->inbound ? "in" : "out",                     //
        "reason", reasons[verdict.reason].word,             //
        "detail", detail ?: reasons[verdict.reason].detail, //
        "rule", by_rule ? json_sprintf("deny %s", rule_format(verdict.rule, text)) : json_null(),
        "allow", remedy(remote, verdict.reason));
}

static char *key_of(const struct remote *remote, enum verdict_reason reason)
{
    return must_format("%s %x %u %u %d %d", remote->name ?: "", remote->name ? 0 : remote->address,
                       remote->port, remote->protocol, remote->inbound, reason);
}

void denials_record(const struct remote *remote, struct verdict verdict, const char *detail)
{
    AUTO_FREE char *key = key_of(remote, verdict.reason);
    AUTO_FREE char *lookup_key = key_of(&(struct remote){.name = remote->name}, verdict.reason);
    json_t *denial = denial_describe(remote, verdict, detail);
    json_int_t count = json_integer_value(json_object_get(json_object_get(denials, key), "count"));

    if (!denials)
        denials = json_object();
    json_object_del(denials, key);
    json_object_del(denials, lookup_key); /* the connection that follows a lookup says more */
    if (json_object_size(denials) == DENIALS_MAX)
        json_object_del(denials, json_object_iter_key(json_object_iter(denials)));
    json_object_set_new(denial, "count", json_integer(count + 1));
    json_object_set_new(denial, "serial", json_integer((json_int_t)++total));
    json_object_set_new(denials, key, denial);
    audit_denial(remote, reasons[verdict.reason].word);
}

void denials_suggest(const json_t *list, struct error *err)
{
    const char *rule = json_get_text(json_array_get(list, json_array_size(list) - 1), "allow");
    size_t used = strlen(err->text);

    if (rule)
        snprintf(err->text + used, sizeof(err->text) - used,
                 "; the firewall denied it something that --allow %s lets through", rule);
}

uint64_t denials_total(void)
{
    return total;
}

json_t *denials_list(uint64_t since)
{
    json_t *list = json_array(), *denial;
    const char *key;

    json_object_foreach (denials, key, denial)
        if ((uint64_t)json_integer_value(json_object_get(denial, "serial")) > since)
            json_array_append(list, denial);
    return list;
}
