/*
 * Which sandbox a name on the command line means. A person may abbreviate: by the runner, or by the
 * start of the name. A program must not reach another sandbox because its own is gone, so --name
 * takes no prefix, and --json and the commands for programs no abbreviation at all.
 */
#include "base/fd.h"
#include "base/text.h"
#include "base/typos.h"
#include "cli/cli.h"
#include "core/sandboxes.h"
#include "spec/state.h"

#define SERIAL_DIGITS_MAX 5 /* longer runs of digits are a part of the names that we make up */

bool cli_sandbox_exists(const char *name)
{
    AUTO_CLOSE int dir = state_open(name, &(struct error){0});

    return dir >= 0;
}

static bool has_runner(struct pool *pool, const char *name, const char *runner)
{
    const struct record *record = sandboxes_record(pool, name, &(struct error){0});

    return record &&
           text_equals(texts_value(record_spec(pool, record)->labels, "runner", '='), runner);
}

/* Among the current directory's sandboxes, if it has any. */
static struct texts find_by_runner(struct pool *pool, struct texts all, const char *runner)
{
    const char *here = pool_adopt(pool, getcwd(NULL, 0));
    struct texts near = {0}, found = {0};

    sandboxes_of_directory(pool, here ?: "", false, &near, &(struct error){0});
    if (!near.count)
        near = all;
    FOR_EACH (name, near)
        if (has_runner(pool, name, runner))
            APPEND(pool, &found, name);
    return found;
}

/* T-12 and web2 are the neighbours of T-1 and web, and not their longer forms. */
static bool is_serial_number(const char *rest)
{
    const char *number = rest + strspn(rest, "-_.");
    size_t digits = strspn(number, "0123456789");

    return digits && digits <= SERIAL_DIGITS_MAX && !number[digits];
}

static struct texts find_by_prefix(struct pool *pool, struct texts all, const char *prefix)
{
    struct texts found = {0};

    FOR_EACH (name, all)
        if (text_begins(name, prefix) && !is_serial_number(name + strlen(prefix)) &&
            cli_sandbox_exists(name))
            APPEND(pool, &found, name);
    return found;
}

static bool is_for_program(const struct invocation *invocation)
{
    return invocation->options.json ||
           texts_have(TEXTS("events", "request", "spawn"), invocation->command->name);
}

const char *cli_expand_name(const struct invocation *invocation, const char *typed,
                            struct error *err)
{
    struct pool *pool = invocation->pool;
    struct texts all = {0};

    if (record_check_name(typed, err) < 0)
        return NULL;
    if (is_for_program(invocation) || cli_sandbox_exists(typed))
        return typed;
    if (sandboxes_names(pool, &all, err) < 0)
        return NULL;

    struct texts found = find_by_runner(pool, all, typed);
    if (!found.count && !text_equals(typed, invocation->options.name))
        found = find_by_prefix(pool, all, typed);
    if (found.count > 1)
        return AS_NULL(error_usage(err, "%s could mean several sandboxes; name one of:%s", typed,
                                   texts_join(pool, found, " ", "")));
    if (found.count)
        return found.items[0];

    const char *guess = typos_guess(typed, all);
    if (guess)
        return AS_NULL(error_of(err, ERROR_NOT_FOUND,
                                "there is no sandbox named %s: did you mean %s?", typed, guess));
    return typed;
}

int cli_check_one_name(const struct invocation *invocation, const char *given, struct error *err)
{
    const char *flag = invocation->options.name;

    if (given && flag && strcmp(flag, given) != 0)
        return error_usage(
            err, "the sandbox cannot be both %s and --name %s%s", given, flag,
            strcmp(invocation->command->name, "create") ? "" : ": give an image with --image");
    return 0;
}

const char *cli_sandbox_named(const struct invocation *invocation, const char *given,
                              struct error *err)
{
    const char *typed = given ?: invocation->options.name;

    if (cli_check_one_name(invocation, given, err) < 0)
        return NULL;
    return typed ? cli_expand_name(invocation, typed, err) : sandboxes_here(invocation->pool, err);
}
