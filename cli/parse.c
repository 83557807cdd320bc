/* From the arguments to an invocation. Options may come before and after the command's name. */
#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "cli/cli.h"

#define OPTIONS_MAX 128
#define FIRST_ROW 256 /* getopt's value for a long option is this plus its row */
#define OPERAND 1

struct given {
    const struct option_row *row;
    const char *text;
};

bool cli_takes(const struct cli_command *command, const struct option_row *row)
{
    AUTO_FREE char *names = must_format(" help version quiet %s ", command->options);
    AUTO_FREE char *name = must_format(" %s ", row->name);

    return row->traits & command->traits || strstr(names, name);
}

static void describe_for_getopt(struct option *longs, char *letters)
{
    letters = stpcpy(letters, "-:");
    for (int i = 0; option_rows[i].name; i++) {
        const struct option_row *row = &option_rows[i];

        /* A switch takes "=no", which overrides a config file. */
        longs[i] = (struct option){row->name, row->argument ? required_argument : optional_argument,
                                   NULL, FIRST_ROW + i};
        if (row->letter)
            letters += sprintf(letters, "%c%s", row->letter, row->argument ? ":" : "");
    }
}

/* An abbreviation is refused: a later option could make it ambiguous. */
static const struct option_row *row_of(int found, const char *word, struct error *err)
{
    int length = (int)strcspn(word, "=");

    for (const struct option_row *row = option_rows; row->name; row++)
        if (found == row->letter ||
            (found == FIRST_ROW + (row - option_rows) && (int)strlen(row->name) == length - 2))
            return row;
    if (found == ':')
        error_set(err, "%s needs a value", word);
    else
        error_set(err, "unknown option %.*s: see `agentvm-kvm --help`", length, word);
    return NULL;
}

static int split(struct invocation *invocation, struct given *given, int argc, char **argv,
                 struct error *err)
{
    struct option longs[OPTIONS_MAX] = {0};
    char letters[2 * OPTIONS_MAX];

    describe_for_getopt(longs, letters);
    for (int found, at = optind; (found = getopt_long(argc, argv, letters, longs, NULL)) >= 0;
         at = optind) {
        if (found == OPERAND) {
            invocation->operands[invocation->operand_count++] = optarg;
            continue;
        }
        *given = (struct given){row_of(found, argv[at], err), optarg};
        if (!given++->row)
            return -1;
    }
    invocation->rest = argv + optind;
    return 0;
}

static int choose_command(struct invocation *invocation, bool wants_help, struct error *err)
{
    char **words = invocation->operands;
    bool is_group = false;

    if (!words[0])
        return 0;
    for (const struct cli_command *command = cli_commands; command->name; command++) {
        size_t length = strcspn(command->name, " ");
        int count = command->name[length] ? 2 : 1;

        if (strlen(words[0]) != length || strncmp(command->name, words[0], length) != 0)
            continue;
        is_group = true;
        if (count == 2 && (!words[1] || strcmp(command->name + length + 1, words[1]) != 0))
            continue;
        invocation->command = command;
        invocation->operands += count;
        invocation->operand_count -= count;
        return 0;
    }
    if (wants_help)
        return 0;
    if (is_group)
        return error_set(err, "%s needs one of its subcommands: see `agentvm-kvm --help`",
                         words[0]);
    return error_set(err, "unknown command '%s': to run it in a sandbox, put -- before it",
                     words[0]);
}

static int check_shape(const struct invocation *invocation, struct error *err)
{
    const struct cli_command *command = invocation->command;
    bool takes_rest = strstr(command->usage, "-- ");

    if (invocation->operand_count > command->operands_max)
        return error_set(err, "unexpected '%s': the usage is `agentvm-kvm %s %s`",
                         invocation->operands[command->operands_max], command->name,
                         command->usage);
    if (invocation->operand_count < command->operands_min || (*invocation->rest && !takes_rest))
        return error_set(err, "the usage is `agentvm-kvm %s %s`", command->name, command->usage);
    return 0;
}

static bool was_given(const struct given *given, const char *name)
{
    for (; given->row; given++)
        if (strcmp(given->row->name, name) == 0)
            return true;
    return false;
}

int cli_parse(struct invocation *invocation, int argc, char **argv, struct error *err)
{
    size_t letters = 1; /* bounds the options, as one word can hold several */

    for (int i = 0; i < argc; i++)
        letters += argv[i][0] == '-' ? strlen(argv[i]) : 0;

    AUTO_FREE struct given *given = must_alloc(letters * sizeof(*given));
    *invocation = (struct invocation){.argv = argv,
                                      .options = json_object(),
                                      .operands = must_alloc(((size_t)argc + 1) * sizeof(char *)),
                                      .is_bare = argc == 1};
    if (split(invocation, given, argc, argv, err) < 0)
        return -1;

    bool wants_help = was_given(given, "help") ||
                      (*invocation->operands && strcmp(*invocation->operands, "help") == 0);
    if (choose_command(invocation, wants_help, err) < 0)
        return -1;
    if (wants_help || was_given(given, "version"))
        return json_object_set(invocation->options, wants_help ? "help" : "version", json_true());
    if (!invocation->command)
        invocation->command = &cli_commands[0];
    for (const struct given *option = given; option->row; option++) {
        if (!cli_takes(invocation->command, option->row))
            return error_set(err, "%s does not take --%s", invocation->command->name,
                             option->row->name);
        if (options_set(invocation->options, option->row, option->text, NULL, err) < 0)
            return error_wrap(err, "--%s", option->row->name);
    }
    return check_shape(invocation, err);
}
