/*
 * describe <TEMPLATE: copies the template of the manual page or of a shell's completion, with each
 * line that is a marker replaced by text from the tables of commands and options.
 */
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "cli/cli.h"
#include "cli/spellings.h"

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is the name of a variable
#define FOR_COMMANDS(command)                                                                      \
    for (const struct cli_command *command = cli_commands; command->name; command++)
#define FOR_OPTIONS(row) for (const struct option_row *row = option_rows; row->name; row++)
// NOLINTEND(bugprone-macro-parentheses)

static void print_roff(const char *text)
{
    for (; *text; text++)
        *text == '-' ? fputs("\\-", stdout) : *text == '\\' ? fputs("\\e", stdout) : putchar(*text);
}

static void print_spellings(const struct spelling *table, const char *ours)
{
    AUTO_POOL struct pool pool = {0};
    const char *others = spellings_of(&pool, table, ours);

    if (*others)
        print_roff(pool_format(&pool, " (also %s)", others + strlen(", ")));
}

static void manual_title(void)
{
    puts(".TH AGENTVM\\-KVM 1 \"\" \"agentvm\\-kvm " AGENTVM_VERSION "\" \"User Commands\"");
}

static void manual_commands(void)
{
    FOR_COMMANDS(command)
    {
        const char *separator = "\n.br\nOptions: ";

        fputs(".TP\n\\fB", stdout);
        print_roff(command->name);
        fputs("\\fR ", stdout);
        print_roff(command->usage);
        fputs("\n\\&", stdout);
        print_roff(command->help);
        print_spellings(command_spellings, command->name);
        FOR_OPTIONS(row)
        {
            if (!cli_takes(command, row) || cli_takes(&(struct cli_command){.options = ""}, row))
                continue;
            printf("%s\\-\\-", separator);
            print_roff(row->name);
            separator = ", ";
        }
        putchar('\n');
    }
}

static void manual_options(void)
{
    FOR_OPTIONS(row)
    {
        fputs(".TP\n\\fB", stdout);
        if (row->letter)
            printf("\\-%c\\fR, \\fB", row->letter);
        fputs("\\-\\-", stdout);
        print_roff(row->name);
        fputs(" \\fI", stdout);
        print_roff(row->argument ?: "");
        fputs("\\fR\n\\&", stdout);
        print_roff(row->help);
        if (row->fallback)
            printf(" (default: %s)", row->fallback);
        print_spellings(option_spellings, row->name);
        putchar('\n');
    }
}

/* What the shells offer for a value: one of their templates' kinds, or choices joined by "|". */
static const char *kind_of_value(const struct option_row *row)
{
    if (strcmp(row->name, "name") == 0 || strcmp(row->name, "image") == 0)
        return row->name;
    if (strcmp(row->argument, "DIR") == 0)
        return "directory";
    if (strcmp(row->argument, "FILE") == 0 || strcmp(row->name, "mount") == 0)
        return "file";
    return row->argument[strspn(row->argument, "abcdefghijklmnopqrstuvwxyz|")] ? "none"
                                                                               : row->argument;
}

static const char *kind_of_operand(const struct cli_command *command)
{
    if (strstr(command->usage, "IMAGE"))
        return "image";
    if (strstr(command->usage, "PATH") || strstr(command->usage, "SRC"))
        return "file";
    return text_begins(command->usage, "[NAME]") || strstr(command->usage, "NAME...") ? "name"
                                                                                      : "none";
}

/* Rows of fields between tabs, which both shells read from a here-document. */
static void shell_commands(void)
{
    FOR_COMMANDS(command)
    {
        printf("%s\t%s\t", command->name, kind_of_operand(command));
        FOR_OPTIONS(row)
        if (cli_takes(command, row))
            printf(" --%s", row->name);
        printf("\t%s\n", command->help);
    }
}

static void shell_options(void)
{
    FOR_OPTIONS(row)
    printf("--%s\t-%c\t%s\t%s\n", row->name, row->letter ?: '-',
           row->argument ? kind_of_value(row) : "switch", row->help);
}

int main(void)
{
    static const struct {
        const char *line;
        void (*print)(void);
    } markers[] = {
        {"@manual-title@\n", manual_title},     {"@manual-commands@\n", manual_commands},
        {"@manual-options@\n", manual_options}, {"@shell-commands@\n", shell_commands},
        {"@shell-options@\n", shell_options},
    };
    char line[1024];

    while (fgets(line, sizeof(line), stdin)) {
        size_t i = 0;

        while (i < ARRAY_SIZE(markers) && strcmp(line, markers[i].line) != 0)
            i++;
        if (i < ARRAY_SIZE(markers))
            markers[i].print();
        else
            fputs(line, stdout);
    }
    return fflush(stdout) != 0;
}
