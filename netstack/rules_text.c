/* Rules from and to text. A rule that could never match is refused, with the reason. */
#include "netstack/rules_text.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

#define LABEL_MAX 63
#define DIGITS "0123456789"

bool address_parse(const char *text, uint32_t *address)
{
    struct in_addr parsed;

    if (inet_pton(AF_INET, text, &parsed) != 1)
        return false;
    *address = ntohl(parsed.s_addr);
    return true;
}

char *address_format(uint32_t address, char text[ADDRESS_TEXT_SIZE])
{
    snprintf(text, ADDRESS_TEXT_SIZE, "%u.%u.%u.%u", address >> 24, address >> 16 & 255,
             address >> 8 & 255, address & 255);
    return text;
}

static bool ends_in_a_number(const char *name)
{
    const char *dot = strrchr(name, '.');
    const char *last = dot ? dot + 1 : name;

    if (!strncmp(last, "0x", 2))
        return !last[2 + strspn(last + 2, DIGITS "abcdef")];
    return *last && !last[strspn(last, DIGITS)];
}

bool hostname_is_valid(const char *name)
{
    for (const char *label = name;; label++) {
        size_t length = strspn(label, "abcdefghijklmnopqrstuvwxyz_-" DIGITS);

        if (!length || length > LABEL_MAX)
            return false;
        label += length;
        if (*label != '.')
            return !*label && label - name < HOSTNAME_SIZE && !ends_in_a_number(name);
    }
}

const char *rule_protocol_name(enum rule_protocol protocol)
{
    return protocol == RULE_TCP ? "tcp" : protocol == RULE_UDP ? "udp" : "ping";
}

/* Ends `text` at the first `separator`, and returns what follows it, or NULL. */
static char *cut(char *text, char separator)
{
    char *at = strchr(text, separator);

    if (at)
        *at++ = '\0';
    return at;
}

static int parse_ports(struct rule *rule, char *text, struct error *err)
{
    uint64_t first, last;

    if (!strcmp(text_trim(text), "*"))
        return 0;
    char *end = cut(text, '-');
    if (text_to_number(text_trim(text), 1, UINT16_MAX, &first, err) < 0 ||
        text_to_number(text_trim(end ? end : text), 1, UINT16_MAX, &last, err) < 0)
        return error_wrap(err, "bad port");
    if (first > last)
        return error_set(err, "the port range runs backwards");
    rule->first_port = (uint16_t)first;
    rule->last_port = (uint16_t)last;
    return 0;
}

static int parse_range(struct rule *rule, const char *prefix_text, struct error *err)
{
    uint64_t prefix = 32;
    char start[ADDRESS_TEXT_SIZE];

    if (prefix_text && text_to_number(prefix_text, 0, 32, &prefix, err) < 0)
        return error_wrap(err, "bad prefix length");
    rule->prefix = (uint8_t)prefix;
    rule->specific = prefix >= RULE_SPECIFIC_PREFIX;
    if (address_prefix(rule->address, rule->prefix) != rule->address)
        return error_set(err, "write the address alone, or the whole range as %s/%u",
                         address_format(address_prefix(rule->address, rule->prefix), start),
                         rule->prefix);
    return 0;
}

static int parse_name(struct rule *rule, char *name, struct error *err)
{
    size_t length = strlen(name);

    if (length && name[length - 1] == '.')
        name[length - 1] = '\0';
    if (name[0] == '.' && hostname_is_valid(name + 1))
        return error_set(err, "write *%s for the names below %s", name, name + 1);
    rule->target = strncmp(name, "*.", 2) ? RULE_NAME : RULE_WILDCARD;
    if (rule->target == RULE_WILDCARD)
        name += 2;

    if (strchr(name, '*'))
        return error_set(err, "a wildcard is a whole first label, as in *.example.com; for "
                              "addresses, write a range such as 10.0.0.0/8");
    if (ends_in_a_number(name))
        return error_set(err, "an address is four numbers from 0 to 255, with no leading zeros");
    if (!hostname_is_valid(name))
        return error_set(err,
                         "a name is at most %d letters, digits, hyphens and dots, with 1 to %d "
                         "between dots",
                         HOSTNAME_SIZE - 1, LABEL_MAX);
    if (rule->inbound)
        return error_set(err, "an in: rule matches the client's address, not a name");
    if (!strcmp(name, "localhost"))
        return error_set(err, "the guest has its own localhost; --host-port reaches the host's");
    memcpy(rule->name, name, strlen(name) + 1);
    return 0;
}

/* TARGET[:PORT[-PORT]] */
static int parse_endpoint(struct rule *rule, char *text, struct error *err)
{
    char *ports = cut(text, ':');
    char *prefix = cut(text, '/');
    char *target = text_trim(text);

    if (*target == '[' || (ports && strchr(ports, ':')))
        return error_set(err, "too many colons; the guest has IPv4 only");
    if (strpbrk(target, " \t\n,"))
        return error_set(err, "give one target in each rule");
    if (!*target)
        return error_set(err, "it names no host");
    if (ports && parse_ports(rule, ports, err) < 0)
        return -1;
    if (address_parse(target, &rule->address))
        return parse_range(rule, prefix ? text_trim(prefix) : NULL, err);
    if (strcmp(target, "*") != 0 && parse_name(rule, target, err) < 0)
        return -1;
    if (prefix && *prefix)
        return error_set(err, "only tcp or udp may follow the slash: a rule cannot see paths");
    return 0;
}

/* A URL stands for its host and port. */
static int parse_url(struct rule *rule, const char *scheme, char *rest, struct error *err)
{
    static const struct {
        const char *name;
        uint16_t port;
    } schemes[] = {{"http", 80},  {"https", 443},     {"ws", 80},      {"wss", 443}, {"ssh", 22},
                   {"git", 9418}, {"git+https", 443}, {"git+ssh", 22}, {"tcp", 0},   {"udp", 0}};
    bool known = false;

    rule->protocols = strcmp(scheme, "udp") ? RULE_TCP : RULE_UDP;
    for (size_t i = 0; i < ARRAY_SIZE(schemes) && !known; i++) {
        known = !strcmp(scheme, schemes[i].name);
        if (known && schemes[i].port)
            rule->first_port = rule->last_port = schemes[i].port;
    }
    rest[strcspn(rest, "/?#")] = '\0';
    if (strchr(rest, '\\'))
        return error_set(err, "a URL has no backslash");
    char *host = strrchr(rest, '@') ? strrchr(rest, '@') + 1 : rest;
    if (!known && !strchr(host, ':'))
        return error_set(err, "the port of %s:// is not known; add it after the host", scheme);
    return parse_endpoint(rule, host, err);
}

static uint8_t cut_protocol(char *text)
{
    char *slash = strrchr(text, '/');
    const char *word = slash ? text_trim(slash + 1) : "";
    uint8_t protocol = !strcmp(word, "tcp") ? RULE_TCP : !strcmp(word, "udp") ? RULE_UDP : 0;

    if (protocol)
        *slash = '\0';
    return protocol;
}

static uint8_t implied_protocols(const struct rule *rule)
{
    return rule->allow && rule->target != RULE_RANGE ? RULE_TCP : RULE_ANY_PROTOCOL;
}

static int parse(struct rule *rule, char *text, struct error *err)
{
    for (char *at = text; *at; at++) {
        if (!isascii(*at))
            return error_set(err, "write an international name in its xn-- form");
        *at = (char)tolower(*at);
    }
    rule->inbound = !strncmp(text, "in:", 3);
    if (rule->inbound)
        text += 3;

    char *scheme_end = strstr(text, "://");
    if (scheme_end) {
        *scheme_end = '\0';
        return parse_url(rule, text_trim(text), scheme_end + 3, err);
    }
    if (strchr(text, '@'))
        return error_set(err, "write the host and port alone, as in example.com:22");
    rule->protocols = cut_protocol(text);
    if (parse_endpoint(rule, text, err) < 0)
        return -1;
    if (!rule->protocols)
        rule->protocols = implied_protocols(rule);
    return 0;
}

int rule_parse(struct rule *rule, bool allow, const char *text, struct error *err)
{
    AUTO_FREE char *copy = must_format("%s", text);

    *rule = (struct rule){.allow = allow, .last_port = UINT16_MAX};
    if (parse(rule, text_trim(copy), err) < 0)
        return error_wrap(err, "bad rule \"%.300s\"", text);
    return 0;
}

char *rule_format(const struct rule *rule, char text[RULE_TEXT_SIZE])
{
    char address[ADDRESS_TEXT_SIZE];
    char *at = stpcpy(text, rule->inbound ? "in:" : "");

    if (rule->target != RULE_RANGE)
        at = stpcpy(stpcpy(at, rule->target == RULE_WILDCARD ? "*." : ""), rule->name);
    else
        at = stpcpy(at, rule->prefix ? address_format(rule->address, address) : "*");
    if (rule->prefix % 32)
        at += sprintf(at, "/%u", rule->prefix);
    if (rule->first_port)
        at += sprintf(at, ":%u", rule->first_port);
    if (rule->first_port && rule->last_port != rule->first_port)
        at += sprintf(at, "-%u", rule->last_port);
    if (rule->protocols != implied_protocols(rule))
        sprintf(at, "/%s", rule_protocol_name(rule->protocols));
    return text;
}
