/*
 * From the arguments to an invocation. Options may come before and after the command's name. They
 * end at "--", or where the guest's command begins without one, as in `exec web ls -l`. A long
 * option cannot be abbreviated: a later one could make that ambiguous.
 */
#include "base/text.h"
#include "base/typos.h"
#include "cli/cli.h"
#include "cli/spellings.h"

#define HELP "help"

struct given {
    const char *typed; /* with its dashes */
    const struct option_row *row;
    const struct spelling *spelling; /* if it is not the row's own */
    const char *value;
};

struct parser {
    struct invocation *invocation;
    struct pool *pool;
    char **next;
    struct texts words; /* those that are no option: the command's name, and its operands */
    size_t name_length; /* in words, of the command that they have named so far */
    bool begins_with_help;
    struct LIST_OF(const struct given) options;
    /* It goes on after a mistake, since a --json may follow. The first one counts. */
    struct error *err, later;
    bool failed;
};

static struct error *fail(struct parser *parser)
{
    struct error *err = parser->failed ? &parser->later : parser->err;

    parser->failed = true;
    return err;
}

bool cli_takes(const struct cli_command *command, const struct option_row *row)
{
    AUTO_FREE char *names = must_format(" help version quiet %s ", command->options);
    AUTO_FREE char *name = must_format(" %s ", row->name);

    return row->traits & command->traits || strstr(names, name);
}

static bool was_given(const struct parser *parser, const char *name)
{
    FOR_EACH (option, parser->options)
        if (strcmp(option->row->name, name) == 0)
            return true;
    return false;
}

static const struct option_row *row_typed_as(const char *typed)
{
    if (typed[1] == '-')
        return options_find(typed + 2);
    for (const struct option_row *row = option_rows; row->name; row++)
        if (row->letter == typed[1])
            return row;
    return NULL;
}

static bool is_among(const struct cli_command *command, const char *names)
{
    AUTO_FREE char *list = must_format(",%s,", names);
    AUTO_FREE char *name = must_format(",%s,", command ? command->name : "");

    return strstr(list, name);
}

/* A letter can have several meanings, as -f has. The one that the command takes prevails. */
static struct given find_option(const struct cli_command *command, const char *typed)
{
    struct given found = {typed, .row = row_typed_as(typed)};

    FOR_SPELLINGS (spelling, option_spellings) {
        if (strcmp(spelling->theirs, typed) != 0)
            continue;
        if (spelling->of && is_among(command, spelling->of))
            return (struct given){typed, .spelling = spelling};
        if (spelling->of)
            continue;

        const struct option_row *row = spelling->ours ? options_find(spelling->ours) : NULL;
        if (!found.row || (row && command && cli_takes(command, row)))
            found = (struct given){typed, row, .spelling = spelling};
    }
    return found;
}

static void report_unknown_option(struct parser *parser, struct given option)
{
    const struct cli_command *command = parser->invocation->command;
    struct texts known = {0};

    for (const struct option_row *row = option_rows; row->name; row++)
        if (!command || cli_takes(command, row))
            APPEND(parser->pool, &known, row->name);

    const char *guess = typos_guess(option.typed + strspn(option.typed, "-"), known);
    if (option.spelling)
        error_usage(fail(parser), "there is no %s here: %s", option.typed, option.spelling->advice);
    else if (guess && option.typed[1] == '-')
        error_usage(fail(parser), "unknown option %s: did you mean --%s?", option.typed, guess);
    else
        error_usage(fail(parser), "unknown option %s: see `agentvm-kvm help%s%s`", option.typed,
                    command ? " " : "", command ? command->name : "");
}

/* `attached` is the value in the same word, or NULL. */
static void take_option(struct parser *parser, struct given option, const char *attached)
{
    if (!option.row)
        return report_unknown_option(parser, option);
    option.value = attached;
    if (option.row->argument && !attached && *parser->next && strcmp(*parser->next, "--") != 0)
        option.value = *parser->next++;
    if (option.row->argument && !option.value)
        error_usage(fail(parser), "%s needs a value", option.typed);
    else
        APPEND(parser->pool, &parser->options, POOL_COPY(parser->pool, option));
}

/* A switch takes "=no", which overrides a config file. */
static void take_long_option(struct parser *parser, const char *word)
{
    char *value = pool_format(parser->pool, "%s", word);
    const char *typed = strsep(&value, "=");

    take_option(parser, find_option(parser->invocation->command, typed), value);
}

static void take_letters(struct parser *parser, const char *word)
{
    for (const char *letter = word + 1; *letter; letter++) {
        struct given option =
            find_option(parser->invocation->command, pool_format(parser->pool, "-%c", *letter));

        if (!option.row || option.row->argument)
            return take_option(parser, option, letter[1] ? letter + 1 : NULL);
        take_option(parser, option, NULL);
    }
}

static const struct spelling *find_command_spelling(const char *name)
{
    FOR_SPELLINGS (spelling, command_spellings)
        if (strcmp(spelling->theirs, name) == 0)
            return spelling;
    return NULL;
}

static const struct cli_command *find_command(const char *name)
{
    const struct spelling *spelling = find_command_spelling(name);

    name = spelling && spelling->ours ? spelling->ours : name;
    for (const struct cli_command *command = cli_commands; command->name; command++)
        if (strcmp(command->name, name) == 0)
            return command;
    return NULL;
}

/* The second words of the commands that begin with `group`. */
static struct texts subcommands_of(struct pool *pool, const char *group)
{
    const char *prefix = pool_format(pool, "%s ", group);
    struct texts found = {0};

    for (const struct cli_command *command = cli_commands; command->name; command++)
        if (text_begins(command->name, prefix))
            APPEND(pool, &found, command->name + strlen(prefix));
    return found;
}

static void report_unknown_command(struct parser *parser, const char *word)
{
    const struct spelling *spelling = find_command_spelling(word);
    struct pool *pool = parser->pool;
    struct texts known = TEXTS(HELP, "version");

    for (const struct cli_command *command = cli_commands; command->name; command++)
        APPEND(pool, &known,
               pool_format(pool, "%.*s", (int)strcspn(command->name, " "), command->name));
    FOR_SPELLINGS (other, command_spellings)
        if (other->ours)
            APPEND(pool, &known, other->theirs);

    const char *guess = typos_guess(word, known);
    if (spelling)
        error_usage(fail(parser), "there is no command '%s' here: %s", word, spelling->advice);
    else if (guess)
        error_usage(fail(parser),
                    "unknown command '%s': did you mean `%s`? To run it in a sandbox, put -- "
                    "before it",
                    word, guess);
    else
        error_usage(fail(parser), "unknown command '%s': to run it in a sandbox, put -- before it",
                    word);
}

static void report_unknown_subcommand(struct parser *parser)
{
    const char *group = parser->words.items[0];
    const char *word = parser->words.count > 1 ? parser->words.items[1] : NULL;
    struct texts known = subcommands_of(parser->pool, group);
    const char *guess = word ? typos_guess(word, known) : NULL;
    const struct spelling *spelling =
        word ? find_command_spelling(pool_format(parser->pool, "%s %s", group, word)) : NULL;

    if (spelling)
        error_usage(fail(parser), "there is no command '%s' here: %s", spelling->theirs,
                    spelling->advice);
    else if (guess)
        error_usage(fail(parser), "unknown command '%s %s': did you mean `%s %s`?", group, word,
                    group, guess);
    else
        error_usage(fail(parser), "%s needs one of its subcommands:%s", group,
                    texts_join(parser->pool, known, " ", ""));
}

/* A second word may make it another command, as `agent login` is. */
static void take_word(struct parser *parser, const char *word)
{
    struct texts *words = &parser->words;

    if (!words->count && strcmp(word, HELP) == 0) {
        parser->begins_with_help = true;
        return;
    }
    if (!words->count && strcmp(word, "version") == 0)
        return take_long_option(parser, "--version");
    APPEND(parser->pool, words, word);
    if (words->count > 2)
        return;

    const struct cli_command *command = find_command(
        words->count == 1 ? word : pool_format(parser->pool, "%s %s", words->items[0], word));
    if (command) {
        parser->invocation->command = command;
        parser->name_length = words->count;
    } else if (words->count == 1 && !subcommands_of(parser->pool, word).count) {
        report_unknown_command(parser, word);
    } else if (words->count == 2 && !parser->invocation->command) {
        report_unknown_subcommand(parser);
    }
}

/* It follows the one operand, which for `run` is the image unless --image has named that. */
static bool begins_guests_command(const struct parser *parser)
{
    const struct cli_command *command = parser->invocation->command;

    return command && strstr(command->usage, CLI_OPTIONAL_DASHES) &&
           (parser->words.count > parser->name_length || was_given(parser, "image"));
}

static void split(struct parser *parser)
{
    for (const char *word; (word = *parser->next);) {
        bool is_option = word[0] == '-' && word[1];

        if (!is_option && begins_guests_command(parser))
            break;
        parser->next++;
        if (strcmp(word, "--") == 0)
            break;
        if (!is_option)
            take_word(parser, word);
        else if (word[1] == '-')
            take_long_option(parser, word);
        else
            take_letters(parser, word);
    }
    parser->invocation->rest = texts_of((const char *const *)parser->next);
    for (size_t i = parser->name_length; i < parser->words.count; i++)
        APPEND(parser->pool, &parser->invocation->operands, parser->words.items[i]);
}

static int set_option(struct invocation *invocation, const struct given *option, struct error *err)
{
    bool is_translated = option->spelling && option->spelling->translate;
    const char *value = option->value;

    if (!cli_takes(invocation->command, option->row))
        return error_usage(err, "%s does not take %s: see `agentvm-kvm help %s`",
                           invocation->command->name, option->typed, invocation->command->name);
    if (is_translated && !(value = option->spelling->translate(invocation->pool, value, err)))
        return error_wrap(err, "%s", option->typed);
    if (options_set(invocation->pool, &invocation->options, option->row, value, NULL, err) == 0)
        return 0;
    if (option->row == OPTION_ROW(spec.entrypoint))
        return error_usage(err, "--entrypoint takes no program: write --image IMAGE -- PROGRAM");
    return error_wrap(err, "--%s", option->row->name);
}

static int check_shape(const struct invocation *invocation, struct error *err)
{
    const struct cli_command *command = invocation->command;
    bool takes_rest = strstr(command->usage, "-- ") || strstr(command->usage, CLI_OPTIONAL_DASHES);
    bool is_named_by_flag = cli_takes(command, OPTION_ROW(name)) &&
                            !strstr(command->usage, "NAME") && !strstr(command->usage, "[OPTIONS]");
    const char *usage = pool_format(invocation->pool, "the usage is `agentvm-kvm %s%s%s%s`",
                                    command->name, *command->usage ? " " : "", command->usage,
                                    is_named_by_flag ? " [--name NAME]" : "");

    if (invocation->operands.count > command->operands_max)
        return error_usage(err, "unexpected '%s': %s",
                           cli_operand(invocation, command->operands_max), usage);
    if (invocation->operands.count < command->operands_min ||
        (invocation->rest.count && !takes_rest))
        return error_usage(err, "%s", usage);
    return 0;
}

int cli_parse(struct invocation *invocation, struct caller *caller, int argc, char **argv,
              struct error *err)
{
    struct parser parser = {invocation, caller->pool, argv + MIN(argc, 1), .err = err};
    struct options *options = &invocation->options;

    *invocation = (struct invocation){caller, caller->pool, .argv = argv, .is_bare = argc == 1};
    split(&parser);
    options->json = was_given(&parser, "json"); /* for errors, until it is parsed */
    options->help = was_given(&parser, HELP) || parser.begins_with_help;
    options->version = was_given(&parser, "version");
    if (!invocation->command && parser.words.count && !options->help)
        report_unknown_subcommand(&parser);
    if (parser.failed)
        return error_as(err, ERROR_USAGE);
    if (options->help || options->version)
        return 0;
    if (!invocation->command)
        invocation->command = &cli_commands[0];
    FOR_EACH (option, parser.options)
        if (set_option(invocation, option, err) < 0)
            return -1;
    caller->quiet = options->quiet;
    return check_shape(invocation, err);
}
