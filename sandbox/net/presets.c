/*
 * The presets, as data. None has a wildcard, or a host on which anyone can run a server.
 *
 * Where packages come from differs from one machine to the next, so those hosts are read from the
 * user's and the system's own settings, once. A project's files and the environment, which a
 * project's tools fill from those files, are never read.
 */
#include "sandbox/net/presets.h"

#include <fcntl.h>
#include <glob.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"

#define SETTINGS_FILE_MAX MIB

struct settings {
    bool in_home;
    const char *files; /* a glob */
    const char *keys;  /* one of these words comes before the URLs, in the line that holds them */
};

/* Where npm keeps the registry that it uses when nothing is set. */
#define NPM_DEFAULTS "/@npmcli/config/lib/definitions/definitions.js"
#define NPM_MODULES "/lib/node_modules/npm/node_modules"

static const struct settings language_settings[] = {
    {true, "/.{npmrc,yarnrc,yarnrc.yml}", "registry npmRegistryServer"},
    {false, "{,/usr,/usr/local}/etc/npmrc", "registry"},
    {true, "/.nvm/versions/node/*" NPM_MODULES NPM_DEFAULTS, "default:"},
    {false, "/usr{/share/nodejs,{,/local}" NPM_MODULES "}" NPM_DEFAULTS, "default:"},
    {true, "/{.config/pip,.pip}/pip.conf", "index-url index_url"},
    {false, "/etc{,/xdg/pip}/pip.conf", "index-url index_url"},
    {true, "/.config/uv/uv.toml", "url"},
    {true, "/.cargo/config{,.toml}", "registry index"},
    {true, "/.config/go/env", "GOPROXY"},
    {0},
};

static const struct settings system_settings[] = {
    {false, "/etc/apt/{sources.list,sources.list.d/*.list}", "deb"},
    {false, "/etc/apt/sources.list.d/*.sources", "URIs:"},
    {0},
};

static const struct preset {
    const char *name;
    const char *rules;
    const struct settings *settings;
    bool has_image_sources;
    const char *option; /* a switch that it goes with, in the place of being a default */
} presets[] = {
    {
        .name = "models",
        .rules = "api.anthropic.com:443 api.openai.com:443 generativelanguage.googleapis.com:443 "
                 "openrouter.ai:443 api.mistral.ai:443 api.deepseek.com:443 api.x.ai:443",
    },
    {
        .name = "forges",
        .rules = "github.com:443 api.github.com:443 codeload.github.com:443 "
                 "raw.githubusercontent.com:443 objects.githubusercontent.com:443 "
                 "release-assets.githubusercontent.com:443 gitlab.com:443 bitbucket.org:443 "
                 "codeberg.org:443",
    },
    {
        .name = "languages",
        .rules = "pypi.org:443 files.pythonhosted.org:443 index.crates.io:443 static.crates.io:443 "
                 "proxy.golang.org:443 sum.golang.org:443 rubygems.org:443 index.rubygems.org:443 "
                 "repo.maven.apache.org:443",
        .settings = language_settings,
    },
    {
        .name = "system",
        .rules = "archive.ubuntu.com:80 security.ubuntu.com:80 dl-cdn.alpinelinux.org:443",
        .settings = system_settings,
        .has_image_sources = true,
    },
    {
        .name = "ssh-agent",
        .rules = "github.com:22 gitlab.com:22 bitbucket.org:22 codeberg.org:22",
        .option = "ssh-agent",
    },
};

int presets_check_name(const char *name, struct error *err)
{
    char names[128] = "";

    for (size_t i = 0; i < ARRAY_SIZE(presets); i++) {
        if (!strcmp(name, presets[i].name) || !strcmp(name, PRESETS_ALL))
            return 0;
        stpcpy(stpcpy(strchr(names, '\0'), presets[i].name), ", ");
    }
    return error_set(err, "there is no preset \"%s\"; choose from %s" PRESETS_ALL, name, names);
}

/* `urls` is a set: an object whose keys count. */
static void find_urls(json_t *urls, const char *line)
{
    for (const char *at = line; (at = strstr(at, "http")); at++) {
        if (!strncmp(at, "http://", 7) || !strncmp(at, "https://", 8)) {
            size_t length = strcspn(at, " \t\r\"',|");

            json_object_setn_new(urls, at, length, json_true());
            at += length - 1;
        }
    }
}

static bool has_key(const char *line, const char *keys)
{
    const char *value = strstr(line, "http") ?: strchr(line, '\0');

    for (size_t length; (length = strcspn(keys, " ")); keys += length + !!keys[length])
        if (memmem(line, (size_t)(value - line), keys, length))
            return true;
    return false;
}

static void read_settings_file(json_t *urls, const char *path, const char *keys)
{
    struct error unreadable; /* then it configures nothing for this user */
    AUTO_FREE char *content = file_read(AT_FDCWD, path, SETTINGS_FILE_MAX, NULL, &unreadable);
    bool in_setting = false;

    for (char *rest = content, *line; (line = strsep(&rest, "\n"));) {
        bool indented = *line == ' ' || *line == '\t';

        line[strcspn(line, "#;")] = '\0';
        line = text_trim(line);
        /* pip and apt continue a list of URLs on indented lines. */
        in_setting = has_key(line, keys) || (in_setting && indented && !strncmp(line, "http", 4));
        if (in_setting)
            find_urls(urls, line);
    }
}

static json_t *read_settings(const struct settings *settings)
{
    const char *home = getenv("HOME");
    json_t *urls = json_object();

    for (; settings && settings->files; settings++) {
        if (settings->in_home && (!home || *home != '/'))
            continue;
        AUTO_FREE char *files = must_format("%s%s", settings->in_home ? home : "", settings->files);
        glob_t found;

        if (glob(files, GLOB_BRACE, NULL, &found) == 0)
            for (size_t i = 0; i < found.gl_pathc; i++)
                read_settings_file(urls, found.gl_pathv[i], settings->keys);
        globfree(&found);
    }
    return urls;
}

/* Each URL grants its host and port alone, be the address private or not. */
static int append_mirrors(struct rules *rules, const char *origin, json_t *urls, struct error *err)
{
    json_auto_t *seen = json_object();
    char text[RULE_TEXT_SIZE];
    const char *url;
    json_t *unused;

    json_object_foreach (urls, url, unused) {
        struct error not_a_host; /* an IPv6 address, say, or a variable */
        struct rule rule;

        if (rule_parse(&rule, true, url, &not_a_host) < 0 ||
            strchr(rule_format(&rule, text), '*') || json_object_get(seen, text))
            continue;
        json_object_set_new(seen, text, json_true());
        rule.specific = true;
        rule.origin = origin;
        if (rules_append(rules, &rule, err) < 0)
            return -1;
    }
    return 0;
}

static int append_preset(struct rules *rules, const struct preset *preset,
                         const json_t *image_sources, struct error *err)
{
    static json_t *learned[ARRAY_SIZE(presets)];
    json_t **urls = &learned[preset - presets];
    AUTO_FREE char *list = must_format("%s", preset->rules);
    struct rule rule;

    for (char *rest = list, *text; (text = strsep(&rest, " "));) {
        if (rule_parse(&rule, true, text, err) < 0)
            return -1;
        rule.origin = preset->name;
        if (rules_append(rules, &rule, err) < 0)
            return -1;
    }
    if (!*urls)
        *urls = read_settings(preset->settings);
    for (size_t i = 0; preset->has_image_sources && i < json_array_size(image_sources); i++)
        find_urls(*urls, json_string_value(json_array_get(image_sources, i)) ?: "");
    return append_mirrors(rules, preset->name, *urls, err);
}

static bool is_dropped(const struct preset *preset, const json_t *spec)
{
    const json_t *dropped = json_object_get(spec, "drop-preset");

    if (preset->option && !json_is_true(json_object_get(spec, preset->option)))
        return true;
    for (size_t i = 0; i < json_array_size(dropped); i++) {
        const char *name = json_string_value(json_array_get(dropped, i));

        if (!strcmp(name, preset->name) || (!preset->option && !strcmp(name, PRESETS_ALL)))
            return true;
    }
    return false;
}

int presets_append(struct rules *rules, const json_t *spec, const json_t *image_sources,
                   struct error *err)
{
    for (const struct preset *preset = presets; preset < presets + ARRAY_SIZE(presets); preset++)
        if (!is_dropped(preset, spec) && append_preset(rules, preset, image_sources, err) < 0)
            return -1;
    return 0;
}
