#include "core/dockerfile/inputs.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <jansson.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/paths.h"
#include "base/text.h"
#include "spec/hides.h"

#define EVERYTHING "."
#define BLANKS " \t\r"

struct reading {
    struct pool *pool;
    struct inputs inputs;
    struct texts stages;
};

/* Without comments, and with continued lines joined. */
static struct texts split_instructions(struct pool *pool, const char *dockerfile)
{
    struct texts instructions = {0}, parts = {0};

    for (char *rest = pool_format(pool, "%s", dockerfile), *line; (line = strsep(&rest, "\n"));) {
        const char *text = text_trim(line);
        size_t length = strlen(line);

        if (!*text || *text == '#')
            continue;
        APPEND(pool, &parts, line);
        if (line[length - 1] == '\\') {
            line[length - 1] = '\0';
            continue;
        }
        APPEND(pool, &instructions, texts_join(pool, parts, "", ""));
        parts = (struct texts){0};
    }
    APPEND(pool, &instructions, texts_join(pool, parts, "", ""));
    return instructions;
}

static char *take_word(char **rest)
{
    char *word = *rest ? *rest + strspn(*rest, BLANKS) : NULL;

    *rest = word;
    return word && *word ? strsep(rest, BLANKS) : NULL;
}

static void add_image(struct reading *reading, const char *name)
{
    FOR_EACH (stage, reading->stages)
        if (strcasecmp(stage, name) == 0)
            return;
    if (name[strspn(name, "0123456789")] && !texts_have(reading->inputs.images, name))
        APPEND(reading->pool, &reading->inputs.images, name);
}

/* Variables, quotes and the like are the builder's to understand. */
static void add_source(struct reading *reading, const char *source)
{
    bool is_plain = !strpbrk(source, "$\"'\\^") && !strstr(source, "..") && !strstr(source, "**");

    APPEND(reading->pool, &reading->inputs.sources, is_plain ? source : EVERYTHING);
}

/* FROM [--FLAG...] IMAGE [AS STAGE] */
static void read_from(struct reading *reading, char *rest)
{
    const char *word;

    while ((word = take_word(&rest)) && text_begins(word, "--"))
        continue;
    if (word)
        add_image(reading, word);
    if (take_word(&rest) && (word = take_word(&rest)))
        APPEND(reading->pool, &reading->stages, word);
}

/* COPY [--FLAG...] SOURCE... DESTINATION, or with those as an array of JSON */
static void read_copy(struct reading *reading, char *rest)
{
    struct texts paths = {0};

    while (rest && text_begins(rest + strspn(rest, BLANKS), "--")) {
        const char *flag = take_word(&rest);

        if (text_begins(flag, "--from="))
            return add_image(reading, flag + strlen("--from="));
    }

    json_auto_t *array = rest ? json_loadb(rest, strlen(rest), 0, NULL) : NULL;
    for (size_t i = 0; i < json_array_size(array); i++)
        APPEND(reading->pool, &paths,
               pool_format(reading->pool, "%s", json_string_value(json_array_get(array, i)) ?: ""));
    for (const char *word; !array && (word = take_word(&rest));)
        APPEND(reading->pool, &paths, word);
    for (size_t i = 0; i + 1 < paths.count; i++)
        add_source(reading, paths.items[i]);
}

/* RUN [--mount=KEY=VALUE,...]... A mount is of the context unless it says otherwise. */
static void read_run(struct reading *reading, char *rest)
{
    for (char *flag; (flag = take_word(&rest)) && text_begins(flag, "--");) {
        struct texts fields = {0};

        if (strcmp(strsep(&flag, "="), "--mount") != 0)
            continue;
        while (flag)
            APPEND(reading->pool, &fields, strsep(&flag, ","));

        const char *type = texts_value(fields, "type", '='),
                   *from = texts_value(fields, "from", '=');
        const char *source = texts_value(fields, "source", '=') ?: texts_value(fields, "src", '=');
        if (from)
            add_image(reading, from);
        else if (!type || !texts_have(TEXTS("cache", "tmpfs", "secret", "ssh"), type))
            add_source(reading, source ?: EVERYTHING);
    }
}

struct inputs inputs_find(struct pool *pool, const char *dockerfile)
{
    struct texts instructions = split_instructions(pool, dockerfile);
    struct reading reading = {.pool = pool};

    /* That directive changes how lines are continued. */
    if (fnmatch("#*escape*=*`*", dockerfile, FNM_CASEFOLD) == 0)
        add_source(&reading, EVERYTHING);
    FOR_EACH (instruction, instructions) {
        char *rest = pool_format(pool, "%s", instruction);
        const char *keyword = take_word(&rest) ?: "";

        if (strcasecmp(keyword, "ONBUILD") == 0)
            keyword = take_word(&rest) ?: "";
        if (strcasecmp(keyword, "FROM") == 0)
            read_from(&reading, rest);
        else if (strcasecmp(keyword, "COPY") == 0 || strcasecmp(keyword, "ADD") == 0)
            read_copy(&reading, rest);
        else if (strcasecmp(keyword, "RUN") == 0)
            read_run(&reading, rest);
    }
    return reading.inputs;
}

struct walk {
    const char *context;
    struct texts patterns; /* of the .dockerignore */
    uint64_t hash;
};

static const char *without_top(const char *path)
{
    while (*path == '/' || text_begins(path, "./"))
        path++;
    return path;
}

/* A pattern also matches all below what it names. Of "**", only a leading one is understood. */
static bool matches(const char *pattern, const char *path)
{
    if (!text_begins(pattern, "**/"))
        return fnmatch(pattern, path, FNM_PATHNAME | FNM_LEADING_DIR) == 0;
    for (const char *at = path; at; at = strchr(at, '/') ? strchr(at, '/') + 1 : NULL)
        if (matches(pattern + strlen("**/"), at))
            return true;
    return false;
}

/* Whether an exception could bring back `path`, or something in it. */
static bool may_except(const char *pattern, const char *path)
{
    AUTO_FREE char *first = must_format("%.*s", (int)strcspn(pattern, "/"), pattern);

    return strstr(first, "**") || strstr(pattern, "..") || matches(first, path);
}

/* The last pattern that matches decides. */
static bool is_surely_ignored(struct texts patterns, const char *path)
{
    for (size_t i = patterns.count; i--;) {
        const char *pattern = patterns.items[i];

        if (*pattern == '!' &&
            may_except(without_top(pattern + 1 + strspn(pattern + 1, BLANKS)), path))
            return false;
        if (*pattern != '!' && matches(without_top(pattern), path))
            return true;
    }
    return false;
}

/* A directory's times change with what is ignored in it, so only its mode counts. */
static void hash_tree(struct walk *walk, const char *path)
{
    AUTO_POOL struct pool pool = {0};
    const char *relative = without_top(path + strlen(walk->context));
    struct texts names = {0};
    struct stat file;

    if ((*relative && is_surely_ignored(walk->patterns, relative)) || lstat(path, &file) < 0)
        return;
    walk->hash = hash_bytes(walk->hash, relative, strlen(relative) + 1);
    walk->hash = hash_bytes(walk->hash, &file.st_mode, sizeof(file.st_mode));
    if (!S_ISDIR(file.st_mode)) {
        walk->hash = hash_bytes(walk->hash, &file.st_ino, sizeof(file.st_ino));
        walk->hash = hash_bytes(walk->hash, &file.st_size, sizeof(file.st_size));
        walk->hash = hash_bytes(walk->hash, &file.st_ctim, sizeof(file.st_ctim));
        return;
    }
    file_list(&pool, AT_FDCWD, path, &names, &(struct error){0});
    FOR_EACH (name, names)
        hash_tree(walk, pool_format(&pool, "%s/%s", path, name));
}

/* The builder follows a link on the way to a source, and may end up anywhere in the context. */
static void hash_source(struct walk *walk, struct pool *pool, const char *source)
{
    const char *pattern =
        pool_format(pool, "%s/%s", hides_escape(pool, walk->context, "*?[\\"), without_top(source));
    glob_t found = {0};

    glob(pattern, GLOB_PERIOD, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char *path = found.gl_pathv[i];
        const char *name = paths_name(path);

        if (strpbrk(paths_name(source), "*?[") && (!strcmp(name, ".") || !strcmp(name, "..")))
            continue;
        if (!*name || !strcmp(name, "."))
            *strrchr(path, '/') = '\0';
        if (!text_equals(pool_adopt(pool, realpath(path, NULL)), path)) {
            hash_tree(walk, walk->context);
            break;
        }
        hash_tree(walk, path);
    }
    globfree(&found);
}

uint64_t inputs_hash_sources(uint64_t hash, struct texts sources, const char *context,
                             const char *ignored)
{
    AUTO_POOL struct pool pool = {0};
    struct walk walk = {context, .hash = hash};

    for (char *rest = pool_format(&pool, "%s", ignored), *line; (line = strsep(&rest, "\n"));) {
        char *pattern = text_trim(line), *slash = strrchr(pattern, '/');

        if (slash && !slash[1])
            *slash = '\0';
        if (*pattern && *pattern != '#')
            APPEND(&pool, &walk.patterns, pattern);
    }
    if (texts_have(sources, EVERYTHING))
        hash_tree(&walk, context);
    else
        FOR_EACH (source, sources)
            hash_source(&walk, &pool, source);
    return walk.hash;
}
