#include "cli/agent/npm.h"

#include <fcntl.h>
#include <regex.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"

#define NPM_FILE_MAX (4 * MIB) /* a bundle of every public authority is a twentieth of this */

static void replace(char **field, const char *value)
{
    free(*field);
    *field = *value ? must_format("%s", value) : NULL;
}

static void read_file(const char *path, char **registry, char **cafile)
{
    struct error absent;
    AUTO_FREE char *text = file_read_text(AT_FDCWD, path, NPM_FILE_MAX, &absent);

    for (char *rest = text, *value; (value = strsep(&rest, "\n"));) {
        const char *key = text_trim(strsep(&value, "="));

        if (value && strcmp(key, "registry") == 0)
            replace(registry, text_unquote(value));
        else if (value && strcmp(key, "cafile") == 0)
            replace(cafile, text_unquote(value));
    }
}

int npm_read_settings(struct npm_settings *settings, struct error *err)
{
    AUTO_FREE char *own = must_format("%s/.npmrc", getenv("HOME") ?: "");
    const char *files[] = {"/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc", own};
    AUTO_FREE char *cafile = NULL;

    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        read_file(files[i], &settings->registry, &cafile);
    if (settings->registry && strpbrk(settings->registry, "@$"))
        return error_set(err, "npm's registry setting has a password or a variable in it, which "
                              "would be kept in an image: give an --image that has the runner");
    if (cafile && !(settings->authorities = file_read(AT_FDCWD, cafile, NPM_FILE_MAX, NULL, err)))
        return error_wrap(err, "npm's cafile setting");
    return 0;
}

void npm_free_settings(struct npm_settings *settings)
{
    free(settings->registry);
    free(settings->authorities);
}

int npm_check_guests_registry(char *url, struct error *err)
{
    regex_t by_name;

    url[strcspn(url, "\n")] = '\0';
    if (regcomp(&by_name, "^https?://([a-z0-9-]+\\.)+[a-z]+(:[0-9]+)?(/[!-~]{0,200})?$",
                REG_EXTENDED | REG_ICASE | REG_NOSUB) != 0)
        abort();

    bool matches = regexec(&by_name, url, 0, NULL, 0) == 0;
    regfree(&by_name);
    return matches ? 0
                   : error_set(err,
                               "the image's npm uses '%.200s', which is not a host's name; to "
                               "use it, put it in ~/.npmrc",
                               url);
}
