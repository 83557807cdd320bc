/* The commands that move files between the host and a sandbox, which is woken for them if need be.
 */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "cli/commands.h"
#include "cli/wake.h"

/* The colon of NAME:PATH. One after a slash belongs to a host's path, as in ./a:b. */
static const char *colon_of(const char *operand)
{
    const char *end = operand + strcspn(operand, ":/");

    return *end == ':' ? end : NULL;
}

int cli_cp(const struct invocation *invocation, struct error *err)
{
    const char *source = invocation->operands[0], *destination = invocation->operands[1];
    bool inwards = colon_of(destination);
    const char *theirs = inwards ? destination : source, *colon = colon_of(theirs);

    if (!colon || (inwards && colon_of(source)))
        return error_set(err, "cp needs one path in a sandbox, as NAME:PATH, and one on the host");

    AUTO_FREE char *given = must_format("%.*s", (int)(colon - theirs), theirs);
    AUTO_FREE char *name = cli_sandbox_name(invocation, *given ? given : NULL, err);
    const char *path = colon[1] ? colon + 1 : ".";
    int woken = name ? wake(name, err) : -1;

    if (woken < 0)
        return -1;
    return let_rest(name, woken,
                    inwards ? agentvm_copy_in(name, source, path, cli_error(err))
                            : agentvm_copy_out(name, path, destination, cli_error(err)),
                    err);
}

/* An earlier file of that name stays until the new one is whole. A device or a pipe is just
 * written. */
static int export_to_file(const char *name, const char *path, struct error *err)
{
    struct stat old;
    bool is_special = stat(path, &old) == 0 && !S_ISREG(old.st_mode);
    AUTO_FREE char *draft = must_format("%s.XXXXXX", path);
    AUTO_CLOSE int fd = is_special ? open(path, O_WRONLY | O_CLOEXEC) : mkostemp(draft, O_CLOEXEC);

    if (fd < 0)
        return error_errno(err, "cannot write %s", path);
    int result = agentvm_export(name, fd, cli_error(err));
    if (is_special)
        return result;
    if (result == 0 && (fsync(fd) < 0 || rename(draft, path) < 0))
        result = error_errno(err, "cannot write %s", path);
    if (result < 0)
        unlink(draft);
    return result;
}

int cli_image_export(const struct invocation *invocation, struct error *err)
{
    const json_t *output = json_object_get(invocation->options, "output");
    AUTO_FREE char *path = json_to_bytes(output);
    bool to_stdout = !output || strcmp(path, "-") == 0;

    if (to_stdout && isatty(STDOUT_FILENO))
        return error_set(err, "a tar does not belong on a terminal: add --output FILE, or a pipe");

    AUTO_FREE char *name = cli_sandbox_name(invocation, *invocation->operands, err);
    int woken = name ? wake(name, err) : -1;
    if (woken < 0)
        return -1;
    return let_rest(name, woken,
                    to_stdout ? agentvm_export(name, STDOUT_FILENO, cli_error(err))
                              : export_to_file(name, path, err),
                    err);
}
