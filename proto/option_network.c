/* The network's options. Each value is checked here, and stored in its one spelling. */
#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "proto/forward.h"
#include "proto/option_values.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

/* --allow and --deny share one list, since their order counts. */
OPTION_PARSER(parse_rule)
{
    char text[RULE_TEXT_SIZE];
    struct rule rule;

    if (rule_parse(&rule, !strcmp(input->row->name, "allow"), input->text, err) < 0)
        return NULL;
    return json_sprintf("%s %s", input->row->name, rule_format(&rule, text));
}

OPTION_PARSER(parse_forward)
{
    struct forward_spec spec;

    if (forward_parse(&spec, input->text, err) < 0)
        return NULL;
    AUTO_FREE char *text = forward_format(&spec);
    return json_string(text);
}

OPTION_PARSER(parse_port)
{
    uint64_t port;

    if (text_to_number(input->text, 1, UINT16_MAX, &port, err) < 0)
        return NULL;
    return json_sprintf("%u", (unsigned)port);
}

OPTION_PARSER(parse_rate)
{
    AUTO_FREE char *size = must_format("%s", input->text);
    char *slash = strrchr(size, '/');
    uint64_t rate;

    if (slash && !strcasecmp(text_trim(slash), "/s"))
        *slash = '\0';
    if (text_to_size(size, &rate, err) < 0 || (rate && rate < KIB)) {
        error_set(err, "\"%s\" is not a rate; write bytes a second, from 1K up, or 0 for no limit",
                  input->text);
        return NULL;
    }
    return json_integer((json_int_t)rate);
}

static int add_secret_host(json_t *entries, const char *name, const char *text, struct error *err)
{
    char address[ADDRESS_TEXT_SIZE];
    struct rule rule;

    if (rule_parse(&rule, true, text, err) < 0)
        return -1;
    if ((rule.target != RULE_NAME && rule.prefix != 32) || rule.inbound ||
        !(rule.protocols & RULE_TCP) || (rule.first_port && rule.first_port != rule.last_port))
        return error_set(err,
                         "a secret is for single names or addresses, each with at most one "
                         "port, not for \"%s\"",
                         text);
    return json_array_append_new(
        entries, json_pack("{ss ss si}", "name", name, "host",
                           rule.prefix ? address_format(rule.address, address) : rule.name, "port",
                           rule.first_port));
}

json_t *secret_parse(const char *text, struct error *err)
{
    AUTO_FREE char *copy = must_format("%s", text);
    char *hosts = copy;
    const char *name = text_trim(strsep(&hosts, "@"));
    json_auto_t *entries = json_array();

    /* The text is not quoted: someone may have put the value in it. */
    if (!hosts || !*name || isdigit((unsigned char)*name) || name[strspn(name, NAME_CHARACTERS)]) {
        error_set(err, "write NAME@HOST, where NAME is a variable of the host's, not its value");
        return NULL;
    }
    while (hosts)
        if (add_secret_host(entries, name, strsep(&hosts, ","), err) < 0)
            return NULL;
    return json_incref(entries);
}

OPTION_PARSER(parse_secret)
{
    json_auto_t *entries = secret_parse(input->text, err);

    return entries ? json_string(input->text) : NULL;
}
