/*
 * The presets, as data. None has a wildcard, or a host on which anyone can run a server.
 *
 * Where packages come from differs from one machine to the next, so those hosts are read from the
 * user's and the system's own settings, once. A project's files and the environment, which a
 * project's tools fill from those files, are never read.
 */
#include "supervisor/net/presets.h"

#include <assert.h>
#include <fcntl.h>
#include <glob.h>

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
    bool needs_ssh_agent; /* and so is no default */
} table[] = {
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
        /* Each registry, and then the hosts from which it serves layers. */
        .name = "containers",
        .rules = "registry-1.docker.io:443 auth.docker.io:443 index.docker.io:443 "
                 "production.cloudflare.docker.com:443 production.cloudfront.docker.com:443 "
                 "docker-images-prod.6aa30f8b08e16409b46e0173d6de2f56.r2.cloudflarestorage.com:443 "
                 "ghcr.io:443 pkg-containers.githubusercontent.com:443 "
                 "quay.io:443 cdn.quay.io:443 cdn01.quay.io:443 cdn02.quay.io:443 "
                 "cdn03.quay.io:443 cdn04.quay.io:443 cdn05.quay.io:443 cdn06.quay.io:443 "
                 "public.ecr.aws:443 d2glxqk2uabbnd.cloudfront.net:443 "
                 "d5l0dvt14r5h8.cloudfront.net:443 gcr.io:443",
    },
    {
        .name = "ssh-agent",
        .rules = "github.com:22 gitlab.com:22 bitbucket.org:22 codeberg.org:22",
        .needs_ssh_agent = true,
    },
};

static_assert(ARRAY_SIZE(table) == PRESETS, "each has its place in struct presets");

bool presets_have(const char *name)
{
    for (size_t i = 0; i < PRESETS; i++)
        if (!strcmp(name, table[i].name))
            return true;
    return !strcmp(name, PRESETS_ALL);
}

static void find_urls(struct pool *pool, struct texts *urls, const char *line)
{
    for (const char *at = line; (at = strstr(at, "http")); at++) {
        if (text_begins(at, "http://") || text_begins(at, "https://")) {
            int length = (int)strcspn(at, " \t\r\"',|");

            APPEND(pool, urls, pool_format(pool, "%.*s", length, at));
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

static void read_settings_file(struct pool *pool, struct texts *urls, const char *path,
                               const char *keys)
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
            find_urls(pool, urls, line);
    }
}

static struct texts read_settings(struct pool *pool, const struct settings *settings)
{
    const char *home = getenv("HOME");
    struct texts urls = {0};

    for (; settings && settings->files; settings++) {
        if (settings->in_home && (!home || *home != '/'))
            continue;
        AUTO_FREE char *files = must_format("%s%s", settings->in_home ? home : "", settings->files);
        glob_t found;

        if (glob(files, GLOB_BRACE, NULL, &found) == 0)
            for (size_t i = 0; i < found.gl_pathc; i++)
                read_settings_file(pool, &urls, found.gl_pathv[i], settings->keys);
        globfree(&found);
    }
    return urls;
}

/* Each URL grants its host and port alone, be the address private or not. */
static int append_mirrors(struct rules *rules, const char *origin, struct texts urls,
                          struct error *err)
{
    AUTO_POOL struct pool pool = {0};
    char text[RULE_TEXT_SIZE];
    struct map seen = {0};

    FOR_EACH (url, urls) {
        struct error not_a_host; /* an IPv6 address, say, or a variable */
        struct rule rule;

        if (rule_parse(&rule, true, url, &not_a_host) < 0 ||
            strchr(rule_format(&rule, text), '*') || map_get(&seen, text))
            continue;
        map_put(&pool, &seen, pool_format(&pool, "%s", text), url);
        rule.specific = true;
        rule.origin = origin;
        if (rules_append(rules, &rule, err) < 0)
            return -1;
    }
    return 0;
}

static struct texts mirrors_of(struct presets *presets, const struct preset *preset)
{
    struct texts *urls = &presets->mirrors[preset - table];

    if (presets->is_read[preset - table])
        return *urls;
    presets->is_read[preset - table] = true;
    *urls = read_settings(&presets->pool, preset->settings);
    if (preset->has_image_sources && presets->image_sources) {
        struct texts sources = presets->image_sources(&presets->pool);

        FOR_EACH (source, sources)
            find_urls(&presets->pool, urls, source);
    }
    return *urls;
}

static int append_preset(struct presets *presets, struct rules *rules, const struct preset *preset,
                         struct error *err)
{
    AUTO_FREE char *list = must_format("%s", preset->rules);
    struct rule rule;

    for (char *rest = list, *text; (text = strsep(&rest, " "));) {
        if (rule_parse(&rule, true, text, err) < 0)
            return -1;
        rule.origin = preset->name;
        if (rules_append(rules, &rule, err) < 0)
            return -1;
    }
    return append_mirrors(rules, preset->name, mirrors_of(presets, preset), err);
}

int presets_append(struct presets *presets, struct rules *rules, const struct spec *spec,
                   struct error *err)
{
    for (const struct preset *preset = table; preset < table + PRESETS; preset++) {
        bool applies = preset->needs_ssh_agent ? spec->ssh_agent
                                               : !texts_have(spec->dropped_presets, PRESETS_ALL);

        if (applies && !texts_have(spec->dropped_presets, preset->name) &&
            append_preset(presets, rules, preset, err) < 0)
            return -1;
    }
    return 0;
}
