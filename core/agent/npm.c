#include "core/agent/npm.h"

#include <ctype.h>
#include <fcntl.h>
#include <regex.h>

#include "base/base64.h"
#include "base/file.h"
#include "base/text.h"
#include "core/agent/providers.h"

#define NPM_FILE_MAX (4 * MIB) /* a bundle of every public authority is a twentieth of this */

/* Appends KEY=VALUE for each setting. The last of a key counts. */
static void read_file(struct pool *pool, const char *path, struct texts *settings)
{
    struct error absent;
    char *text = pool_adopt(pool, file_read_text(AT_FDCWD, path, NPM_FILE_MAX, &absent));

    for (char *rest = text, *value; (value = strsep(&rest, "\n"));) {
        const char *key = text_trim(strsep(&value, "="));

        if (value)
            APPEND(pool, settings, pool_format(pool, "%s=%s", key, text_unquote(value)));
    }
}

static const char *value_of(struct texts settings, const char *key)
{
    const char *value = texts_value(settings, key, '=');

    return value && *value ? value : NULL;
}

/* With each ${NAME} replaced. It is NULL if one is not set. */
static const char *expanded_value(struct pool *pool, struct texts settings, const char *prefix,
                                  const char *name)
{
    const char *rest = value_of(settings, pool_format(pool, "%s:%s", prefix, name)), *done = "";

    for (const char *start, *end;
         rest && (start = strstr(rest, "${")) && (end = strchr(start, '}'));) {
        const char *value =
            getenv(pool_format(pool, "%.*s", (int)strcspn(start + 2, "?}"), start + 2));

        done = pool_format(pool, "%s%.*s%s", done, (int)(start - rest), rest, value ?: "");
        rest = value && *value ? end + 1 : NULL;
    }
    return rest ? pool_format(pool, "%s%s", done, rest) : NULL;
}

static const char *basic_login(struct pool *pool, const char *pair)
{
    return pool_adopt(pool, base64_encode(pair, strlen(pair)));
}

/* npm keeps the password itself in base64. */
static const char *basic_login_of_parts(struct pool *pool, const char *user, const char *encoded)
{
    char *alphabet_of_urls = pool_format(pool, "%s", encoded);
    size_t size = 0;

    for (char *at = alphabet_of_urls; (at = strpbrk(at, "+/"));)
        *at = *at == '+' ? '-' : '_';

    const char *password =
        pool_adopt(pool, base64url_decode(alphabet_of_urls, strcspn(encoded, "="), &size));
    return password ? basic_login(pool, pool_format(pool, "%s:%.*s", user, (int)size, password))
                    : NULL;
}

/* As npm does, this goes up the URL's path until it finds one. */
static struct npm_login find_login(struct pool *pool, struct texts settings, const char *place)
{
    for (char *prefix = pool_format(pool, "%s", place); strlen(prefix) > strlen("//");) {
        const char *token = expanded_value(pool, settings, prefix, "_authToken");
        const char *basic = expanded_value(pool, settings, prefix, "_auth");
        const char *user = expanded_value(pool, settings, prefix, "username");
        const char *password = expanded_value(pool, settings, prefix, "_password");
        char *slash = strrchr(prefix, '/');

        if (!basic && user && password)
            basic = basic_login_of_parts(pool, user, password);
        if (token || basic)
            return (struct npm_login){
                pool_format(pool, "%s:%s", prefix, token ? "_authToken" : "_auth"),
                .value = token ?: basic};
        slash[slash[1] ? 1 : 0] = '\0';
    }
    return (struct npm_login){0};
}

static const char *decode_percents(struct pool *pool, const char *text, const char *end)
{
    char *decoded = pool_alloc(pool, (size_t)(end - text) + 1), *out = decoded;

    while (text < end) {
        bool is_escape =
            *text == '%' && isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2]);

        *out++ = (char)(is_escape ? strtol((char[]){text[1], text[2], '\0'}, NULL, 16) : *text);
        text += is_escape ? 3 : 1;
    }
    return decoded;
}

/* The errors quote nothing of the URL, which may hold the password. */
static int take_registry(struct pool *pool, struct npm_settings *settings, struct texts lines,
                         const char *url, struct error *err)
{
    const char *slashes = strstr(url, "//"), *host = slashes ? slashes + 2 : NULL;
    const char *at = host ? memrchr(host, '@', strcspn(host, "/")) : NULL;

    if (!host || strchr(url, '$') || strchr(at ? at + 1 : host, '@'))
        return error_set(err,
                         "npm's registry setting is not a plain URL: put a variable's value in "
                         "its place, or give an --image that has the runner");

    const char *place =
        pool_format(pool, "//%s%s", at ? at + 1 : host, strrchr(url, '/')[1] ? "/" : "");
    struct npm_login login = find_login(pool, lines, place);
    if (!login.value && at)
        login = (struct npm_login){pool_format(pool, "%s:_auth", place),
                                   .value = basic_login(pool, decode_percents(pool, host, at))};
    settings->registry = pool_format(pool, "%.*s%s", (int)(slashes - url), url, place);
    if (login.value && (login.server = provider_host_of(pool, settings->registry, err)))
        settings->login = POOL_COPY(pool, login);
    settings->withholds_login = login.value && !login.server;
    return 0;
}

int npm_read_settings(struct pool *pool, struct npm_settings *settings, struct error *err)
{
    const char *own = pool_format(pool, "%s/.npmrc", getenv("HOME") ?: "");
    const char *files[] = {"/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc", own};
    struct texts lines = {0};

    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        read_file(pool, files[i], &lines);

    const char *registry = value_of(lines, "registry");
    if (registry && take_registry(pool, settings, lines, registry, err) < 0)
        return -1;
    settings->cafile = value_of(lines, "cafile");
    if (settings->cafile &&
        !(settings->authorities =
              pool_adopt(pool, file_read(AT_FDCWD, settings->cafile, NPM_FILE_MAX, NULL, err))))
        return error_wrap(err, "npm's cafile setting");
    return 0;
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
