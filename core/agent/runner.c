#include "core/agent/runner.h"

#include <fcntl.h>
#include <fnmatch.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "core/agent/texts.h"
#include "core/config.h"

#define RUNNER_FILE_MAX MIB
#define SUFFIX ".conf"
#define LOWER_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"
#define WORD LOWER_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ_"

static const struct {
    const char *name, *text;
} built_in[] = {
    {"claude", text_claude},     {"codex", text_codex}, {"gemini", text_gemini},
    {"opencode", text_opencode}, {"pi", text_pi},       {RUNNER_SHELL, text_shell},
};

static bool consists_of(const char *text, const char *characters)
{
    return *text && !text[strspn(text, characters)];
}

/* What these accept needs no quoting in a script, beyond the package's single quotes. */
static bool is_package(const char *text)
{
    return consists_of(text, WORD "@/.:^~<>=+#-");
}

static bool is_number(const char *text)
{
    return consists_of(text, "0123456789");
}

static bool is_variable(const char *text)
{
    return consists_of(text, WORD);
}

static bool is_credential(const char *text)
{
    size_t length = strspn(text, WORD);

    return length && text[length] == '@' && text[length + 1];
}

static bool is_pair_of_variables(const char *text)
{
    return is_credential(text) && is_variable(strchr(text, '@') + 1);
}

static bool is_login_token(const char *text)
{
    size_t name = strspn(text, WORD ".-");
    const char *after_hosts = text + strcspn(text, " \t");
    const char *url = after_hosts + strspn(after_hosts, " \t");

    return name && text[name] == '@' && text + name + 1 < after_hosts &&
           (!*url || strncmp(url, "https://", strlen("https://")) == 0);
}

static bool is_path_in_home(const char *text)
{
    AUTO_FREE char *framed = must_format("/%s/", text);

    return consists_of(text, WORD "./-") && !strstr(framed, "//") && !strstr(framed, "/./") &&
           !strstr(framed, "/../");
}

static bool is_variable_and_path(const char *text)
{
    return is_credential(text) && is_path_in_home(strchr(text, '@') + 1);
}

static bool is_path_or_variable(const char *text)
{
    return *text == '$' ? is_variable(text + 1) : is_path_in_home(text + (*text == '/'));
}

#define PATH_IN_HOME is_path_in_home, "a plain path within the home directory, such as .tool/state"

#define ONE(field) offsetof(struct runner, field), false
#define MANY(field) offsetof(struct runner, field), true

static const struct key {
    const char *name;
    size_t offset;
    bool repeats;
    bool (*accepts)(const char *text); /* NULL for a line of shell, which is taken as it is */
    const char *wanted;
} keys[] = {
    {"node", ONE(node), is_number, "a major version"},
    {"package", MANY(packages), is_package, "the name of an npm package"},
    {"install", MANY(install), NULL, NULL},
    {"prepare", MANY(prepare), NULL, NULL},
    {"command", ONE(command), NULL, NULL},
    {"resume", ONE(resume), NULL, NULL},
    {"credential", MANY(credentials), is_credential, "NAME@HOST[,HOST...]"},
    {"base-url", MANY(base_urls), is_pair_of_variables, "NAME@VARIABLE"},
    {"state", MANY(state), PATH_IN_HOME},
    {"settings", MANY(settings), PATH_IN_HOME},
    {"settings-from", MANY(settings_from), is_variable_and_path, "VARIABLE@PATH"},
    {"other-settings", MANY(other_settings), is_path_or_variable, "a plain path or $VARIABLE"},
    {"login", ONE(login), NULL, NULL},
    {"login-file", ONE(login_file), PATH_IN_HOME},
    {"login-secret", ONE(login_secret), is_variable, "the name of a variable"},
    {"login-token", MANY(login_tokens), is_login_token,
     "ENTRY@HOST[,HOST...] [https://URL [json] [NAME=VALUE]...]"},
};

struct reading {
    struct pool *pool;
    struct runner *runner;
    const char *directory;
};

/* An empty value takes back what the built-in runner says. */
static int take_own(const struct reading *reading, const struct key *key, char *value,
                    struct error *err)
{
    const char *text = key->accepts ? text_unquote(value) : text_trim(value);
    void *field = (char *)reading->runner + key->offset;

    if (key->accepts == is_path_in_home && text_begins(text, "~/"))
        text += 2;
    if (*text && ((key->accepts && !key->accepts(text)) || !text_is_utf8(text)))
        return error_usage(err, "%s: '%s' is not %s", key->name, text,
                           key->wanted ?: "valid UTF-8");
    text = *text ? pool_format(reading->pool, "%s", text) : NULL;
    if (!key->repeats)
        *(const char **)field = text;
    else if (text)
        APPEND(reading->pool, (struct texts *)field, text);
    else
        *(struct texts *)field = (struct texts){0};
    return 0;
}

static int take(void *context, const char *name, char *value, struct error *err)
{
    const struct reading *reading = context;
    struct runner *runner = reading->runner;
    const char *for_login = !strcmp(name, "login-allow")  ? "allow"
                            : !strcmp(name, "login-port") ? "publish"
                                                          : NULL;

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        if (strcmp(name, keys[i].name) == 0)
            return take_own(reading, &keys[i], value, err);

    const struct option_row *row = options_find(for_login ?: name);
    if (!row || !(row->traits & OPTION_SANDBOX))
        return error_usage(err, "unknown key '%s'", name);
    if (options_set(reading->pool, for_login ? &runner->login_options : &runner->options, row,
                    text_unquote(value), reading->directory, err) < 0)
        return error_wrap(err, "%s", name);
    return 0;
}

static int report_unknown(struct pool *pool, const char *name, const char *directory,
                          struct error *err)
{
    struct texts names = {0}, files = {0};

    for (size_t i = 0; i < ARRAY_SIZE(built_in); i++)
        APPEND(pool, &names, built_in[i].name);
    file_list(pool, AT_FDCWD, directory, &files, err);
    FOR_EACH (file, files)
        if (fnmatch("*" SUFFIX, file, FNM_PERIOD) == 0)
            APPEND(pool, &names,
                   pool_format(pool, "%.*s", (int)(strlen(file) - strlen(SUFFIX)), file));
    return error_of(err, ERROR_NOT_FOUND,
                    "there is no runner '%s': choose from %sor describe one in %s/NAME" SUFFIX,
                    name, texts_join(pool, names, "", ", "), directory);
}

int runner_load(struct pool *pool, struct runner *runner, const char *name, struct error *err)
{
    const char *directory = pool_adopt(pool, paths_user(PATHS_CONFIG, "runners", err));
    struct reading reading = {pool, runner, directory};
    bool is_known = false;

    if (!directory)
        return -1;
    if (!consists_of(name, LOWER_AND_DIGITS "-") || strlen(name) > RUNNER_NAME_MAX)
        return report_unknown(pool, name, directory, err);
    *runner = (struct runner){.name = name};
    for (size_t i = 0; i < ARRAY_SIZE(built_in) && !is_known; i++)
        if ((is_known = strcmp(name, built_in[i].name) == 0) &&
            config_parse(built_in[i].text, name, take, &reading, err) < 0)
            return -1;

    const char *path = pool_format(pool, "%s/%s" SUFFIX, directory, name);
    AUTO_FREE char *text = file_read_text(AT_FDCWD, path, RUNNER_FILE_MAX, err);
    if (!text && err->code == ENOENT)
        return is_known ? 0 : report_unknown(pool, name, directory, err);
    if (!text || config_parse(text, path, take, &reading, err) < 0)
        return -1;
    if (runner->login && !runner->login_file)
        return error_usage(err, "the runner %s has a login, and so needs a login-file", name);
    return 0;
}

bool runner_needs_installing(const struct runner *runner)
{
    return runner->node || runner->packages.count || runner->install.count;
}

const char *runner_name_in(struct pool *pool, const char *line)
{
    return pool_format(pool, "%.*s", (int)strcspn(line, "@"), line);
}

/* The user's arguments are the script's, so no shell reads them. */
struct texts runner_argv(struct pool *pool, const struct runner *runner, bool resumes,
                         struct texts arguments)
{
    if (!runner->command)
        return arguments;

    const char *link =
        runner->login_file && !runner->login_secret
            ? pool_format(pool, "link_login %s %s\n", runner->name, runner->login_file)
            : "";
    const char *script = pool_format(pool, "%s%s%sset -- %s \"$@\"\n%sexec %s \"$@\"", text_start,
                                     texts_join(pool, runner->state, "keep_state ", "\n"), link,
                                     resumes ? runner->resume : "",
                                     texts_join(pool, runner->prepare, "", "\n"), runner->command);
    return texts_concat(pool, TEXTS("/bin/sh", "-c", script, runner->name), arguments);
}
