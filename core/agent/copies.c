#include "core/agent/copies.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "core/agent/detect.h"
#include "core/agent/jsonc.h"
#include "core/agent/scrub.h"
#include "core/agent/survey.h"
#include "core/agent/toml.h"
#include "core/agent/writable.h"

#define SETTING_SIZE_MAX (16 * MIB)
#define DEPTH_MAX 64

enum format {
    JSON,
    TOML,
    PROSE,  /* instructions and code: keys are taken out */
    LOCK,   /* a package manager's, which is full of digests */
    OPAQUE, /* settings whose syntax is not known here: with a key in it, the file stays out */
    MEDIA,
    SECRET,
};

static const struct {
    const char *pattern;
    enum format format;
} formats[] = {
    {"@(.env|.env.!(example|sample|template)|*.env|.envrc|.netrc|.pgpass|.git-credentials)",
     SECRET},
    {"@(*.key|*.p12|*.pfx|id_@(rsa|ecdsa|ed25519))", SECRET},
    {"@(*.lock|*-lock.@(json|yaml)|npm-shrinkwrap.json|go.sum)", LOCK},
    {"*.json?(c)", JSON},
    {"*.toml", TOML},
    {"*.@(md|mdc|mdx|markdown)", PROSE},
    {"@(*.@(yaml|yml|ini|cfg|conf|properties|json5)|.*rc|config|credentials|secret?(s)|token)",
     OPAQUE},
    {"*.@(png|jpg|jpeg|gif|webp|ico|ttf|otf|woff|woff2)", MEDIA},
};

static enum format format_of(const char *path, enum format otherwise)
{
    for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
        if (fnmatch(formats[i].pattern, basename(path), FNM_EXTMATCH | FNM_CASEFOLD) == 0)
            return formats[i].format;
    return otherwise;
}

/* What is being copied. It is opened once, so that nobody can put a link in its place meanwhile. */
struct source {
    const char *path;  /* within the guest's home */
    const char *shown; /* where the user has it */
    const char *on_host;
    const struct source *parent; /* NULL for one that the runner names */
    bool is_settings;
    int fd; /* O_PATH */
    struct stat status;
};

static void source_close(struct source *source)
{
    fd_close(&source->fd);
}
#define AUTO_SOURCE __attribute__((cleanup(source_close)))

static bool source_open(struct source *source, int dir, const char *name, int flags)
{
    source->fd = openat(dir, name, O_PATH | O_CLOEXEC | flags);
    return source->fd >= 0 && fstat(source->fd, &source->status) == 0;
}

/* In the place of an error that names the descriptor. */
static void explain_unread(const struct source *source, struct error *err)
{
    if (err->code)
        error_code(err, err->code, "cannot read it");
    else if ((uint64_t)source->status.st_size > SETTING_SIZE_MAX)
        error_set(err, "it is larger than %d MiB", (int)(SETTING_SIZE_MAX / MIB));
    else
        error_set(err, "it is not text in UTF-8, so it cannot be searched for keys");
}

/* Takes `content`. */
static void add(struct copies *copies, struct pool *pool, const struct source *source, mode_t mode,
                char *content, size_t size)
{
    struct copy copy = {pool_format(pool, "%s", source->path), mode, pool_adopt(pool, content),
                        size, source->is_settings};

    APPEND(pool, copies, POOL_COPY(pool, copy));
}

static void leave_out(struct copies *copies, struct keys *keys, const struct source *source,
                      const char *reason)
{
    keys_tell(keys, "%s stays out of the sandbox: %s", source->shown, reason);
    add(copies, keys->pool, source, 0, NULL, 0);
}

static bool is_document(enum format format)
{
    return format == JSON || format == TOML;
}

/* Only what was parsed is written, so no comment gets through, and no setting that a later hides.
 */
static char *format_document(enum format format, const json_t *document)
{
    return format == JSON ? jsonc_format(document) : toml_format(document);
}

static json_t *read_document(const struct source *source, enum format format, struct error *err)
{
    AUTO_FREE char *text =
        file_read_text(AT_FDCWD, fd_path(source->fd).text, SETTING_SIZE_MAX, err);

    if (!text) {
        explain_unread(source, err);
        return NULL;
    }
    return format == JSON ? jsonc_parse(text, err) : toml_parse(text, err);
}

static char *copy_data(struct keys *keys, const struct source *source, enum format format,
                       struct error *err)
{
    json_auto_t *document = read_document(source, format, err);

    if (!document)
        return NULL;
    scrub_data(keys, source->shown, document);
    return format_document(format, document);
}

/* As token.txt or .api_key does, with one word in it. */
static bool holds_only_key(const char *path, const char *text)
{
    const char *name = basename(path), *end = text + strcspn(text, " \t\r\n");
    AUTO_FREE char *stem = must_format("%.*s", 1 + (int)strcspn(name + 1, "."), name);

    return end > text && !end[strspn(end, " \t\r\n")] && detect_names_key(stem);
}

static char *copy_text(struct keys *keys, const struct source *source, enum format format,
                       struct error *err)
{
    size_t size, length;

    err->code = 0;
    AUTO_FREE char *text =
        file_read(AT_FDCWD, fd_path(source->fd).text, SETTING_SIZE_MAX, &size, err);
    if (!text || strlen(text) != size) {
        explain_unread(source, err);
        return NULL;
    }

    if (holds_only_key(source->path, text))
        return AS_NULL(error_set(err, "it seems to be a key"));

    enum detect_mode mode = format == OPAQUE ? DETECT_SETTINGS
                            : format == LOCK ? DETECT_FORMS
                                             : DETECT_PROSE;
    const char *key = detect_key(text, mode, &length);
    if (!key)
        return TAKE(text);
    if (format == OPAQUE) {
        error_set(err, "line %u seems to hold a key", text_line_of(text, key));
        return NULL;
    }
    keys_tell(keys, "%s: what looks like a key stays out of the sandbox, first on line %u",
              source->shown, text_line_of(text, key));
    return detect_withhold(text, mode);
}

static void add_file(struct copies *copies, struct keys *keys, const struct source *source,
                     enum format format)
{
    struct error err;
    char *content = NULL;
    size_t size = 0;

    if (format == SECRET)
        error_set(&err, "such files hold keys");
    else if (is_document(format))
        content = copy_data(keys, source, format, &err);
    else if (format != MEDIA)
        content = copy_text(keys, source, format, &err);
    else if (!(content =
                   file_read(AT_FDCWD, fd_path(source->fd).text, SETTING_SIZE_MAX, &size, &err)))
        explain_unread(source, &err);
    if (content)
        add(copies, keys->pool, source, source->status.st_mode, content,
            format == MEDIA ? size : strlen(content));
    else
        leave_out(copies, keys, source, err.text);
}

/* A repository's history holds whatever was ever committed, and none of these is a setting. */
static int is_wanted(const struct dirent *entry)
{
    return fnmatch("@(.|..|.git|__pycache__|.DS_Store)", entry->d_name, FNM_EXTMATCH) != 0;
}

static void add_tree(struct copies *copies, struct keys *keys, const struct source *tree,
                     unsigned depth);

static bool is_part_of_skill(struct pool *pool, const char *path)
{
    for (char *at = pool_format(pool, "%s", path); *at; *strrchr(at, '/') = '\0')
        if (access(pool_format(pool, "%s/SKILL.md", at), F_OK) == 0)
            return true;
    return false;
}

static bool holds_link(struct pool *pool, const char *target, const struct source *link)
{
    for (const struct source *above = link->parent; above; above = above->parent)
        if (paths_is_within(pool_adopt(pool, paths_resolve(above->on_host)), target))
            return true;
    return false;
}

/*
 * Why a link is not followed, or NULL. The user links skills and commands into their directory.
 * Links further down came with someone's skill, and may aim at any file of the user's.
 */
static const char *objection_to_link(struct keys *keys, const struct source *link,
                                     const char *target, const struct stat *status)
{
    bool is_instructions = fnmatch("*.@(md|toml)", target, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
    bool is_users_own = !link->parent->parent && (S_ISDIR(status->st_mode) || is_instructions);

    if (writable_by_guest(keys->given, &keys->runner->options.spec, link->on_host))
        return "it is a link into a share, where the guest can change it";
    if (holds_link(keys->pool, target, link))
        return "it is a link to a directory that holds it";
    return is_users_own || is_part_of_skill(keys->pool, target)
               ? NULL
               : "it is a link to what is no part of a skill";
}

/* One to a neighbour works in the guest as it is. */
static bool stays_link(const struct source *link, const char *text)
{
    return !strchr(text, '/') && strcmp(text, "..") != 0 &&
           faccessat(link->parent->fd, text, F_OK, 0) == 0;
}

/* Makes `link` into what it leads to, and returns that file's path. Or else it is dealt with. */
static const char *follow_link(struct copies *copies, struct keys *keys, struct source *link)
{
    char text[PATH_MAX] = "";

    if (readlinkat(link->fd, "", text, sizeof(text) - 1) > 0 && stays_link(link, text)) {
        add(copies, keys->pool, link, S_IFLNK, must_format("%s", text), strlen(text));
        return NULL;
    }
    source_close(link);

    const char *target = source_open(link, AT_FDCWD, link->on_host, 0)
                             ? pool_adopt(keys->pool, realpath(fd_path(link->fd).text, NULL))
                             : NULL;
    const char *objection = target ? objection_to_link(keys, link, target, &link->status)
                                   : "it is a link that leads nowhere";
    if (objection)
        leave_out(copies, keys, link, objection);
    return objection ? NULL : target;
}

static void add_entry(struct copies *copies, struct keys *keys, const struct source *parent,
                      const char *name, unsigned depth)
{
    AUTO_FREE char *path = must_format("%s/%s", parent->path, name);
    AUTO_FREE char *shown = must_format("%s/%s", parent->shown, name);
    AUTO_FREE char *on_host = must_format("%s/%s", parent->on_host, name);
    AUTO_SOURCE struct source entry = {path, shown, on_host, .parent = parent};

    if (!source_open(&entry, parent->fd, name, O_NOFOLLOW))
        return leave_out(copies, keys, &entry, strerror(errno));

    const char *target = S_ISLNK(entry.status.st_mode) ? follow_link(copies, keys, &entry) : path;
    if (target && S_ISDIR(entry.status.st_mode))
        add_tree(copies, keys, &entry, depth + 1);
    else if (target && S_ISREG(entry.status.st_mode))
        add_file(copies, keys, &entry, format_of(target, format_of(path, PROSE)));
}

static void add_tree(struct copies *copies, struct keys *keys, const struct source *tree,
                     unsigned depth)
{
    AUTO_FREE struct dirent **entries = NULL;

    if (depth == DEPTH_MAX)
        return leave_out(copies, keys, tree, "it lies too deep");

    int count = scandirat(tree->fd, ".", &entries, is_wanted, alphasort);
    if (count < 0)
        return leave_out(copies, keys, tree, strerror(errno));
    add(copies, keys->pool, tree, S_IFDIR, NULL, 0);
    for (int i = 0; i < count; i++) {
        add_entry(copies, keys, tree, entries[i]->d_name, depth);
        free(entries[i]);
    }
}

static void doubt(struct keys *keys, const char *file, const char *reason)
{
    if (!keys->doubt)
        keys->doubt = pool_format(keys->pool, "%s may set its base URL, but %s", file, reason);
}

static bool mentions_base_url(const char *file)
{
    struct error ignored;
    size_t size, kept = 0;
    AUTO_FREE char *text = file_read(AT_FDCWD, file, SETTING_SIZE_MAX, &size, &ignored);

    if (!text)
        return true;
    for (size_t i = 0; i <= size; i++) /* without zeros, UTF-16 can be read too */
        if ((text[i] && !strchr("_-", text[i])) || i == size)
            text[kept++] = text[i];
    return strcasestr(text, "baseurl") || strcasestr(text, "apibase");
}

/* Where the tool would read `path` of the home: a variable may say that it is elsewhere. */
static const char *locate(struct pool *pool, const struct runner *runner, const char *path)
{
    const char *home = getenv("HOME") ?: "";

    for (size_t i = runner->settings_from.count; i--;) {
        const char *line = runner->settings_from.items[i], *moved = strchr(line, '@') + 1;
        const char *place = getenv(runner_name_in(pool, line));

        if (!place || !*place || !text_begins(path, moved) || !strchr("/", path[strlen(moved)]))
            continue;
        path += strlen(moved);
        if (text_begins(place, "~/"))
            return pool_format(pool, "%s%s%s", home, place + 1, path);
        if (*place == '/')
            return pool_format(pool, "%s%s", place, path);
        return pool_format(pool, "%s/%s%s", (char *)pool_adopt(pool, getcwd(NULL, 0)) ?: "", place,
                           path);
    }
    return pool_format(pool, "%s/%s", home, path);
}

static const char *shorten(struct pool *pool, const char *path)
{
    const char *home = getenv("HOME") ?: "";

    if (strlen(home) <= 1 || !paths_is_within(path, home))
        return path;
    return pool_format(pool, "~%s", path + strlen(home));
}

/* A file that the runner names may say where keys go. JSON and TOML are left in `documents`. */
static void add_named(struct copies *copies, struct keys *keys, const char *path, json_t *documents,
                      bool with_trees)
{
    static const char in_share[] = "it is in a share, where the guest can change it";
    const char *on_host = locate(keys->pool, keys->runner, path);
    enum format format = format_of(path, OPAQUE);
    AUTO_SOURCE struct source source = {path, shorten(keys->pool, on_host), .on_host = on_host};
    bool exists = source_open(&source, AT_FDCWD, on_host, 0);
    struct error err;

    source.is_settings = format != PROSE && !S_ISDIR(source.status.st_mode);
    if (writable_by_guest(keys->given, &keys->runner->options.spec, on_host)) {
        if (is_document(format))
            doubt(keys, source.shown, in_share);
        if (exists)
            leave_out(copies, keys, &source, in_share);
        return;
    }
    if (!exists || (S_ISDIR(source.status.st_mode) && !with_trees))
        return;
    if (S_ISDIR(source.status.st_mode))
        return add_tree(copies, keys, &source, 0);
    if (!S_ISREG(source.status.st_mode))
        return leave_out(copies, keys, &source, "it is not a regular file");
    if (!is_document(format)) {
        if (format != PROSE && mentions_base_url(fd_path(source.fd).text))
            doubt(keys, source.shown, "it is not JSON or TOML");
        return add_file(copies, keys, &source, format);
    }
    if (json_object_set_new(documents, path, read_document(&source, format, &err)) == 0)
        return;
    if (mentions_base_url(fd_path(source.fd).text))
        doubt(keys, source.shown, err.text);
    leave_out(copies, keys, &source, err.text);
    keys->unseen_credential = keys->notices.items[keys->notices.count - 1];
}

static void note_other(struct keys *keys, const char *name, json_t *document)
{
    struct other_settings other = {.name = name};

    survey_urls(keys->pool, &other.urls, document);
    APPEND(keys->pool, &keys->others, POOL_COPY(keys->pool, other));
}

/* The guest may have made it a link to any file, so nothing of it is copied or shown. */
static void survey_other_file(struct keys *keys, const char *path)
{
    AUTO_SOURCE struct source source = {.shown = shorten(keys->pool, path)};
    struct error err;

    if (!source_open(&source, AT_FDCWD, path, 0) || !S_ISREG(source.status.st_mode))
        return;

    json_auto_t *document = read_document(&source, format_of(path, JSON), &err);
    if (document)
        note_other(keys, source.shown, document);
    else if (mentions_base_url(fd_path(source.fd).text))
        doubt(keys, source.shown, err.text);
}

static void survey_other(struct keys *keys, const char *name, const char *directory)
{
    if (*name == '$') {
        json_auto_t *document = jsonc_parse(getenv(name + 1) ?: "", &(struct error){0});

        return note_other(keys, name, document);
    }
    if (*name == '/')
        return survey_other_file(keys, name);
    for (char *at = pool_format(keys->pool, "%s", directory);
         *at && paths_is_within(at, keys->given->workspace); *strrchr(at, '/') = '\0')
        survey_other_file(keys, pool_format(keys->pool, "%s/%s", at, name));
}

void copies_collect(struct copies *copies, struct keys *keys, const char *directory,
                    bool with_trees)
{
    struct pool *pool = keys->pool;
    json_auto_t *documents = json_object();
    const char *path;
    json_t *item;

    FOR_EACH (named, keys->runner->settings)
        add_named(copies, keys, named, documents, with_trees);
    FOR_EACH (name, keys->runner->other_settings)
        survey_other(keys, name, directory);
    json_object_foreach (documents, path, item)
        survey_settings(keys, item);
    json_object_foreach (documents, path, item) {
        scrub_settings(keys, shorten(pool, locate(pool, keys->runner, path)), item);

        char *content = format_document(format_of(path, JSON), item);
        add(copies, pool, &(struct source){path, .is_settings = true}, S_IFREG | 0644, content,
            strlen(content));
    }
}
