/* The command line parses, calls core and prints. This is the parsed line, and the table that
 * routes it. */
#pragma once

#include "core/caller.h"
#include "spec/options.h"

struct invocation {
    struct caller *caller;
    struct pool *pool; /* the caller's */
    const struct cli_command *command;
    char **argv; /* all of it, as main got it */
    struct options options;
    struct texts operands;
    struct texts rest; /* what follows "--", or the guest's command */
    bool is_bare;      /* there were no arguments at all */
};

/* Returns the exit status, or -1 with `err`. */
typedef int cli_handler(const struct invocation *invocation, struct error *err);

/* In a usage: the rest may also begin with no "--" before it. */
#define CLI_OPTIONAL_DASHES "[--]"

struct cli_command {
    const char *name;  /* one word or two */
    const char *usage; /* what follows the name. With "--" in it, the command takes a rest */
    size_t operands_min, operands_max;
    unsigned traits;     /* it takes the options that have one of these */
    const char *options; /* and these, by name, between spaces */
    cli_handler *run;
    const char *help;
};

/* Ends with a row that has no name. The first is the one that needs no name. */
extern const struct cli_command cli_commands[];

int cli_parse(struct invocation *invocation, struct caller *caller, int argc, char **argv,
              struct error *err);
bool cli_takes(const struct cli_command *command, const struct option_row *row);
/* Of its command, or of the group that its operand names, or else of all. */
void cli_print_help(const struct invocation *invocation);

/* NULL if there are not so many. */
static inline const char *cli_operand(const struct invocation *invocation, size_t index)
{
    return index < invocation->operands.count ? invocation->operands.items[index] : NULL;
}

/* The whole name of the sandbox that `typed` means. One that is like no other stays as it is. */
const char *cli_expand_name(const struct invocation *invocation, const char *typed,
                            struct error *err);
bool cli_sandbox_exists(const char *name);
/* Fails if `given`, which may be NULL, and --name differ. */
int cli_check_one_name(const struct invocation *invocation, const char *given, struct error *err);
/* The sandbox that is meant: `given`, which may be NULL, or --name, or the current directory's. */
const char *cli_sandbox_named(const struct invocation *invocation, const char *given,
                              struct error *err);

/* The same for a command whose first operand is the name. */
static inline const char *cli_sandbox(const struct invocation *invocation, struct error *err)
{
    return cli_sandbox_named(invocation, cli_operand(invocation, 0), err);
}
