/* The network's options. Each value is checked here, and stored in its one spelling. */
#include <string.h>

#include "base/text.h"
#include "proto/forward.h"
#include "proto/option_values.h"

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
