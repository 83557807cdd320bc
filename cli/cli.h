/* What the commands of agentvm-kvm share: the parsed command line, and the table that routes it. */
#pragma once

#include "base/error.h"
#include "proto/options.h"
#include "sdk/agentvm.h"

struct invocation {
    const struct cli_command *command;
    char **argv; /* all of it, as main got it */
    json_t *options;
    char **operands; /* ended by NULL */
    int operand_count;
    char **rest;  /* what follows "--", ended by NULL; empty if there is none */
    bool is_bare; /* there were no arguments at all */
};

/* Returns the exit status, or -1 with `err`. */
typedef int cli_handler(const struct invocation *invocation, struct error *err);

struct cli_command {
    const char *name;  /* one word or two */
    const char *usage; /* what follows the name. With "--" in it, the command takes a rest */
    int operands_min, operands_max;
    unsigned traits;     /* it takes the options that have one of these */
    const char *options; /* and these, by name, between spaces */
    cli_handler *run;
    const char *help;
};

/* Ends with a row that has no name. The first is the one that needs no name. */
extern const struct cli_command cli_commands[];

int cli_parse(struct invocation *invocation, int argc, char **argv, struct error *err);
bool cli_takes(const struct cli_command *command, const struct option_row *row);
/* Of one command, or with NULL of all. */
void cli_print_help(const struct cli_command *command);

/*
 * The sandbox that is meant, for the caller to free: `operand` (which may be NULL) or --name, or
 * else that of the current directory. If that has none, the error's code is ENOENT.
 */
char *cli_sandbox_name(const struct invocation *invocation, const char *operand, struct error *err);

/* Returns 0, as a handler does. Each takes the reference. */
int cli_print_json(json_t *value);
/* An array of rows, each an array of strings, in columns and escaped. */
int cli_print_table(json_t *rows);

/* For a call to the library, whose errors are laid out as ours are. */
static inline struct agentvm_error *cli_error(struct error *err)
{
    _Static_assert(sizeof(*err) == sizeof(struct agentvm_error) &&
                       offsetof(struct error, text) == offsetof(struct agentvm_error, message),
                   "the two kinds of error differ");
    return (struct agentvm_error *)err;
}
