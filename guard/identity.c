#include "guard/identity.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/git.h"
#include "base/text.h"
#include "guard/settings.h"

#define SETTINGS_FILE_MAX MIB

struct identity {
    const char *name, *email;
};

static void note(struct pool *pool, struct identity *identity, const char *key, const char *value)
{
    if (strcmp(key, "user.name") == 0)
        identity->name = pool_format(pool, "%s", value);
    if (strcmp(key, "user.email") == 0)
        identity->email = pool_format(pool, "%s", value);
}

/* Returns false if it takes git to tell what the file says. */
static bool read_file(struct pool *pool, struct identity *identity, const char *path)
{
    struct guard_content text = {0};
    struct setting setting;
    struct error absent;
    int result;

    text.bytes =
        pool_adopt(pool, file_read(AT_FDCWD, path, SETTINGS_FILE_MAX, &text.size, &absent));
    if (!text.bytes)
        return true;

    AUTO_CLOSE_SETTINGS struct settings settings;
    settings_open(&settings, text);
    while ((result = settings_next(&settings, &setting)) > 0 &&
           !text_begins(setting.key, "include"))
        note(pool, identity, setting.key, setting.value);
    return result == 0;
}

/* This is on the start path, where running git would add a tenth. */
static bool read_usual_files(struct pool *pool, struct identity *identity)
{
    const char *home = getenv("HOME") ?: "", *config = getenv("XDG_CONFIG_HOME");

    if (!config || !*config)
        config = pool_format(pool, "%s/.config", home);
    return !getenv("GIT_CONFIG_GLOBAL") && read_file(pool, identity, "/etc/gitconfig") &&
           read_file(pool, identity, pool_format(pool, "%s/git/config", config)) &&
           read_file(pool, identity, pool_format(pool, "%s/.gitconfig", home));
}

/* It prints "user.KEY VALUE" lines, the strongest last. */
static void ask_git(struct pool *pool, struct identity *identity, const char *directory)
{
    char *found =
        git_text(pool, (struct git){GIT_LOCAL, .directory = directory},
                 WORDS("config", "--get-regexp", "^user\\.(name|email)$"), &(struct error){0});

    for (char *rest = found, *value; (value = strsep(&rest, "\n"));) {
        const char *key = strsep(&value, " ");

        if (value)
            note(pool, identity, key, value);
    }
}

static const char *format_setting(struct pool *pool, const char *key, const char *value)
{
    if (!value || !text_is_utf8(value) || strchr(value, '\n'))
        return "";

    char *quoted = pool_alloc(pool, 2 * strlen(value) + 1), *end = quoted;
    for (; *value; *end++ = *value++)
        if (*value == '"' || *value == '\\')
            *end++ = '\\';
    return pool_format(pool, "[user]\n\t%s = \"%s\"\n", key, quoted);
}

const char *identity_for_guest(struct pool *pool, const char *directory)
{
    struct identity identity = {0};

    if (!read_usual_files(pool, &identity))
        ask_git(pool, &identity, directory);
    return pool_format(pool, "%s%s", format_setting(pool, "name", identity.name),
                       format_setting(pool, "email", identity.email));
}
