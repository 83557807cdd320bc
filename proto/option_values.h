/* The parsers that rows of the option table name. Each returns a new value, or NULL with `err`. */
#pragma once

#include "proto/options.h"

#define OPTION_PARSER(name) json_t *name(const struct option_input *input, struct error *err)

OPTION_PARSER(parse_switch);
OPTION_PARSER(parse_text);
OPTION_PARSER(parse_choice); /* one of the words in the row's `argument`: "a|b|c" */
OPTION_PARSER(parse_number);
OPTION_PARSER(parse_size);
OPTION_PARSER(parse_byte_count);
OPTION_PARSER(parse_duration);
OPTION_PARSER(parse_name);
OPTION_PARSER(parse_host_path); /* must exist */
OPTION_PARSER(parse_host_directory);
OPTION_PARSER(parse_image);
OPTION_PARSER(parse_mount);
OPTION_PARSER(parse_variable);
OPTION_PARSER(parse_variable_file);
OPTION_PARSER(parse_label);
OPTION_PARSER(parse_rule); /* the row's name is its action */
OPTION_PARSER(parse_forward);
OPTION_PARSER(parse_port);
OPTION_PARSER(parse_rate);
OPTION_PARSER(parse_secret);

/* Of NAME@HOST[:PORT][,...], a new array: {"name", "host", "port"} for each host; port 0 is any. */
json_t *secret_parse(const char *text, struct error *err);
