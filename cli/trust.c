#include "cli/trust.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "sdk/launch.h"

#define APPROVALS "approvals"
#define APPROVAL_FORMAT 1
#define APPROVAL_SIZE_MAX (16 * MIB)

static json_t *approval_of(const struct config *config)
{
    return json_pack("{si so so sO}", "format", APPROVAL_FORMAT, "path",
                     json_from_bytes(config->path), "text", json_from_bytes(config->text), "reach",
                     config->reach);
}

/* Whatever cannot be read counts as an approval of something else. NULL if there is none. */
static json_t *stored_approval(const struct config *config)
{
    struct error err;
    AUTO_FREE char *name = launch_name_for(config->path);
    AUTO_FREE char *relative = must_format(APPROVALS "/%s", name);
    AUTO_FREE char *path = paths_user(PATHS_STATE, relative, &err);
    AUTO_FREE char *text = path ? file_read(AT_FDCWD, path, APPROVAL_SIZE_MAX, NULL, &err) : NULL;
    json_t *approval = text ? json_loads(text, 0, NULL) : NULL;

    return approval || (!text && err.code == ENOENT) ? approval : json_object();
}

static int store_approval(const struct config *config, struct error *err)
{
    AUTO_FREE char *name = launch_name_for(config->path);
    AUTO_CLOSE int dir = paths_open_user(PATHS_STATE, APPROVALS, err);

    if (dir < 0)
        return -1;
    if (!config->text)
        return unlinkat(dir, name, 0) < 0 ? error_errno(err, "cannot remove the approval") : 0;

    json_auto_t *approval = approval_of(config);
    AUTO_FREE char *text = json_dumps(approval, JSON_INDENT(2));
    return file_replace(dir, name, text, strlen(text), err);
}

/* Blank lines and comments are left out: enough of them would push a line off the screen. */
static void show(const struct config *config, const json_t *earlier)
{
    AUTO_FREE char *text = config->text ? must_format("%s", config->text)
                                        : json_to_bytes(json_object_get(earlier, "text"));
    json_t *fact;
    size_t i;

    text_print(stderr, config->path, strlen(config->path));
    fputs(config->text ? " says:\n" : " is gone, and with it:\n", stderr);
    for (char *rest = text; rest;) {
        const char *line = text_trim(strsep(&rest, "\n"));

        if (!*line || *line == '#' || *line == ';')
            continue;
        fputs("    ", stderr);
        text_print(stderr, line, strlen(line));
        fputc('\n', stderr);
    }
    json_array_foreach (config->reach, i, fact) {
        fputs("  It ", stderr);
        text_print(stderr, json_string_value(fact), json_string_length(fact));
        fputc('\n', stderr);
    }
}

static int ask_and_store(const struct config *config, const json_t *earlier, struct error *err)
{
    show(config, earlier);
    if (terminal_can_ask() && !terminal_confirm("Approve?"))
        return error_set(err, "%s is not approved: --no-config runs without it", config->path);
    return store_approval(config, err);
}

int trust_require(const struct config *config, struct error *err)
{
    json_auto_t *earlier = stored_approval(config);
    json_auto_t *now = config->text ? approval_of(config) : NULL;

    if (earlier ? json_equal(earlier, now) : !config->risky)
        return 0;
    if (terminal_can_ask())
        return ask_and_store(config, earlier, err);
    if (!earlier)
        return error_set(err,
                         "%s sets %s, and is not approved: review it with `agentvm-kvm trust`, "
                         "or pass --no-config",
                         config->path, config->risky);
    return error_set(err,
                     "%s was %s since it was approved: review that with `agentvm-kvm trust`, "
                     "or pass --no-config",
                     config->path, config->text ? "changed" : "deleted");
}

int cli_trust(const struct invocation *invocation, struct error *err)
{
    const char *given = *invocation->operands ? *invocation->operands : ".";
    AUTO_FREE char *directory = realpath(given, NULL);
    AUTO_CONFIG struct config config = {0};

    if (!directory)
        return error_errno(err, "cannot use %s", given);
    if (config_read(&config, directory, directory, err) < 0)
        return -1;

    json_auto_t *earlier = stored_approval(&config);
    if (!config.text && !earlier)
        return error_set(err, "there is no %s to approve", config.path);
    return ask_and_store(&config, earlier, err);
}
