/* --help, from the tables of commands and options. */
#include <stdio.h>

#include "cli/cli.h"

#define COLUMN 30

static void print_entry(const char *term, const char *help, const char *fallback)
{
    if (printf("  %-*s ", COLUMN - 3, term) > COLUMN)
        printf("\n%*s", COLUMN, "");
    fputs(help, stdout);
    if (fallback)
        printf(" (default: %s)", fallback);
    putchar('\n');
}

static void print_options(const struct cli_command *command)
{
    for (const struct option_row *row = option_rows; row->name; row++) {
        char term[128] = "";
        int used = row->letter ? sprintf(term, "-%c, ", row->letter) : 0;

        snprintf(term + used, sizeof(term) - (size_t)used, "--%s %s", row->name,
                 row->argument ? row->argument : "");
        if (cli_takes(command, row))
            print_entry(term, row->help, row->fallback);
    }
}

void cli_print_help(const struct cli_command *command)
{
    if (command) {
        printf("Usage: agentvm-kvm %s %s\n  %s\n\nOptions:\n", command->name, command->usage,
               command->help);
        return print_options(command);
    }
    puts("Usage: agentvm-kvm [run] [OPTIONS] [-- CMD...]\n"
         "       agentvm-kvm COMMAND ...\n\n"
         "Runs a command in a disposable Linux VM:  agentvm-kvm --workspace . -- make test\n\n"
         "Commands (each takes --help):");
    for (command = cli_commands; command->name; command++)
        print_entry(command->name, command->help, NULL);
    puts("\nOptions of run:");
    print_options(&cli_commands[0]);
    puts("\nExit status: the command's; 128+N after signal N; 124 after a timeout; 126 or 127 if "
         "it\n"
         "could not be started; 125 if agentvm-kvm itself failed.");
}
