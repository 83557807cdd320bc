/* The commands that copy a sandbox's own files: `cp` and `image export`. */
#include "core/files.h"
#include "cli/commands.h"
#include "cli/print.h"

/* The colon of NAME:PATH. One after a slash belongs to a host's path, as in ./a:b. */
static const char *colon_of(const char *operand)
{
    const char *end = operand + strcspn(operand, ":/");

    return *end == ':' ? end : NULL;
}

int cli_cp(const struct invocation *invocation, struct error *err)
{
    const char *source = invocation->operands.items[0],
               *destination = invocation->operands.items[1];
    bool inwards = colon_of(destination);
    const char *theirs = inwards ? destination : source, *colon = colon_of(theirs);

    if (!colon || (inwards && colon_of(source)))
        return error_usage(err,
                           "cp needs one path in a sandbox, as NAME:PATH, and one on the host");

    const char *given = pool_format(invocation->pool, "%.*s", (int)(colon - theirs), theirs);
    const char *name = cli_sandbox_named(invocation, *given ? given : NULL, err);
    const char *path = colon[1] ? colon + 1 : ".";
    if (!name)
        return -1;
    return inwards ? files_put(invocation->caller, name, source, path, err)
                   : files_get(invocation->caller, name, path, destination, err);
}

int cli_image_export(const struct invocation *invocation, struct error *err)
{
    const char *path = invocation->options.output;
    bool to_stdout = !path || strcmp(path, "-") == 0;

    if (to_stdout && isatty(STDOUT_FILENO))
        return error_usage(err,
                           "a tar does not belong on a terminal: add --output FILE, or a pipe");

    const char *name = cli_sandbox(invocation, err);
    if (!name)
        return -1;
    return to_stdout ? files_export(invocation->caller, name, STDOUT_FILENO, err)
                     : files_export_to(invocation->caller, name, path, err);
}
