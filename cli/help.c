/* --help, from the tables of commands and options. */
#include <stdio.h>

#include "base/text.h"
#include "cli/cli.h"
#include "cli/spellings.h"

#define COLUMN 30

/* `others` are as spellings_of gives them. */
static void print_entry(const char *term, const char *help, const char *fallback,
                        const char *others)
{
    if (printf("  %-*s ", COLUMN - 3, term) > COLUMN)
        printf("\n%*s", COLUMN, "");
    fputs(help, stdout);
    if (fallback)
        printf(" (default: %s)", fallback);
    if (*others)
        printf(" (also %s)", others + strlen(", "));
    putchar('\n');
}

static void print_options(struct pool *pool, const struct cli_command *command)
{
    for (const struct option_row *row = option_rows; row->name; row++) {
        const char *letter = row->letter ? pool_format(pool, "-%c, ", row->letter) : "";

        if (cli_takes(command, row))
            print_entry(pool_format(pool, "%s--%s %s", letter, row->name, row->argument ?: ""),
                        row->help, row->fallback, spellings_of(pool, option_spellings, row->name));
    }
}

static void print_commands(struct pool *pool, const char *prefix, const char *heading)
{
    for (const struct cli_command *command = cli_commands; command->name; command++) {
        if (!text_begins(command->name, prefix))
            continue;
        fputs(heading, stdout);
        heading = "";
        print_entry(command->name, command->help, NULL,
                    spellings_of(pool, command_spellings, command->name));
    }
}

static void print_overview(struct pool *pool)
{
    puts("Usage: agentvm-kvm [run] [OPTIONS] [-- CMD...]\n"
         "       agentvm-kvm COMMAND ...\n\n"
         "Runs a command in a disposable Linux VM:  agentvm-kvm --workspace . -- make test");
    print_commands(pool, "", "\nCommands (`agentvm-kvm help COMMAND` describes one):\n");
    puts("\nOptions of run:");
    print_options(pool, &cli_commands[0]);
    puts("\nExit status: the command's; 128+N after signal N; 124 after a timeout; 126 or 127 if "
         "it\n"
         "could not be started; 125 if agentvm-kvm itself failed.");
}

void cli_print_help(const struct invocation *invocation)
{
    const struct cli_command *command = invocation->command;
    const char *name = command ? command->name : cli_operand(invocation, 0);
    struct pool *pool = invocation->pool;

    if (!name)
        return print_overview(pool);
    if (command) {
        printf("Usage: agentvm-kvm %s %s\n  %s\n\nOptions:\n", name, command->usage, command->help);
        print_options(pool, command);
    } else {
        printf("Usage: agentvm-kvm %s COMMAND ...\n", name);
    }
    print_commands(pool, pool_format(pool, "%s ", name), "\nCommands (each takes --help):\n");
}
