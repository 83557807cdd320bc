#include "cli/agent/credentials.h"

#include <ctype.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/text.h"
#include "proto/options.h"

#define SECRETS "secrets" /* where --secret looks for a variable that is not set */
#define LOGINS "logins"
#define LOGIN_IN_GUEST "/run/agent-login"

static char *variable_of(const json_t *credential)
{
    const char *text = json_string_value(credential);

    return must_format("%.*s", (int)strcspn(text, "@"), text);
}

/* Whether an item of the list is "VARIABLE=..." or "VARIABLE@...". */
static bool names(const json_t *list, const char *variable)
{
    size_t length = strlen(variable), i;
    json_t *item;

    json_array_foreach (list, i, item) {
        const char *text = json_string_value(item);

        if (strncmp(text, variable, length) == 0 && strcspn(text, "=@") == length)
            return true;
    }
    return false;
}

/* Its path, if there is one. */
static char *find_stored(const char *directory, const char *name)
{
    struct error ignored;
    AUTO_FREE char *relative = must_format("%s/%s", directory, name);
    AUTO_FREE char *path = paths_user(PATHS_STATE, relative, &ignored);

    return path ? realpath(path, NULL) : NULL;
}

static bool is_set(const char *variable)
{
    const char *value = getenv(variable);

    return value && *value;
}

/* Another runner's login is not this one's. */
static bool is_logged_in(const struct runner *runner, const char *variable)
{
    AUTO_FREE char *path = find_stored(SECRETS, variable);

    return path && strcmp(variable, json_get_text(runner->keys, "login-secret") ?: "") == 0;
}

/* Returns how many. */
static int add_secrets(json_t *options, const struct runner *runner, bool from_login,
                       struct error *err)
{
    json_t *credential;
    int count = 0;
    size_t i;

    json_array_foreach (json_object_get(runner->keys, "credential"), i, credential) {
        AUTO_FREE char *variable = variable_of(credential);

        if (from_login ? !is_logged_in(runner, variable) : !is_set(variable))
            continue;
        if (options_set(options, options_find("secret"), json_string_value(credential), NULL, err) <
            0)
            return error_wrap(err, "the runner %s", runner->name);
        count++;
    }
    return count;
}

/* One file for all sandboxes: each sees the others' refreshes, which would else log it out. */
static bool add_login_file(json_t *options, const struct runner *runner, bool quiet)
{
    AUTO_FREE char *path = find_stored(LOGINS, runner->name);

    if (!path)
        return false;
    json_append_at(options, "mount",
                   json_pack("{sssssb}", "host", path, "guest", LOGIN_IN_GUEST, "read-only", 0));
    if (!quiet)
        log_line("the login of %s cannot work as a placeholder, so it enters the guest",
                 runner->name);
    return true;
}

static int report_missing(const struct runner *runner, struct error *err)
{
    AUTO_FREE char *variable =
        variable_of(json_array_get(json_object_get(runner->keys, "credential"), 0));

    if (json_get_text(runner->keys, "login"))
        return error_set(err,
                         "%s has no credential: run `agentvm-kvm agent login %s` or set %s; "
                         "-e %s= goes without",
                         runner->name, runner->name, variable, variable);
    return error_set(err, "%s has no credential: set %s; -e %s= goes without", runner->name,
                     variable, variable);
}

int credentials_choose(json_t *options, const struct runner *runner, const json_t *given,
                       struct error *err)
{
    const json_t *credentials = json_object_get(runner->keys, "credential");
    json_t *credential;
    size_t i;

    json_array_foreach (credentials, i, credential) {
        AUTO_FREE char *variable = variable_of(credential);

        if (names(json_object_get(given, "env"), variable) ||
            names(json_object_get(given, "secret"), variable))
            return 0;
    }

    int count = add_secrets(options, runner, false, err) ?: add_secrets(options, runner, true, err);
    if (count || add_login_file(options, runner, json_get_flag(given, "quiet")))
        return count < 0 ? -1 : 0;
    return credentials ? report_missing(runner, err) : 0;
}

void credentials_carry_over(json_t *options, const struct runner *runner, const json_t *implied)
{
    json_t *item;
    size_t i;

    json_array_foreach (json_object_get(implied, "secret"), i, item) {
        AUTO_FREE char *variable = variable_of(item);

        if (names(json_object_get(runner->keys, "credential"), variable))
            json_append_at(options, "secret", json_incref(item));
    }
    json_array_foreach (json_object_get(implied, "mount"), i, item)
        if (strcmp(json_get_text(item, "guest"), LOGIN_IN_GUEST) == 0)
            json_append_at(options, "mount", json_incref(item));
}

static bool is_token(const char *text)
{
    while (isascii(*text) && isgraph(*text))
        text++;
    return !*text;
}

int credentials_store(const struct runner *runner, char *content, struct error *err)
{
    const char *secret = json_get_text(runner->keys, "login-secret");
    const char *text = text_trim(content);

    if (!*text || strcmp(text, "{}") == 0 || (secret && !is_token(text)))
        return error_set(err, "the login of %s left no credential in ~/%s, so nothing is kept",
                         runner->name, json_get_text(runner->keys, "login-file"));

    AUTO_CLOSE int dir = paths_open_user(PATHS_STATE, secret ? SECRETS : LOGINS, err);
    return dir < 0 ? -1 : file_replace(dir, secret ?: runner->name, text, strlen(text), err);
}
