#include "core/config.h"

#include <ctype.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "base/typos.h"
#include "spec/dotenv.h"
#include "spec/option_values.h"

#define CONFIG_SIZE_MAX (1 * MIB)

struct reading {
    struct pool *pool;
    struct config *config;
    const char *project;
};

static int parse_line(char *line, config_taker *take, void *context, struct error *err)
{
    size_t length = strcspn(line, "=:");

    if (!*line || *line == '#' || *line == ';')
        return 0;
    if (*line == '[' && fnmatch("\\[agentvm?(-kvm)]*", line, FNM_EXTMATCH | FNM_CASEFOLD) != 0)
        return error_set(err, "unknown section %s: keys need none", line);
    if (*line == '[')
        return 0;
    if (!line[length])
        return error_set(err, "expected `key = value`");
    line[length] = '\0';

    char *key = text_trim(line + strspn(line, "-"));
    for (char *at = key; *at; at++)
        *at = (char)(*at == '_' ? '-' : tolower((unsigned char)*at));
    return take(context, key, line + length + 1, err);
}

int config_parse(const char *text, const char *path, config_taker *take, void *context,
                 struct error *err)
{
    AUTO_FREE char *copy = must_format("%s", text);
    char *rest = copy;

    for (int number = 1; rest; number++) {
        if (parse_line(text_trim(strsep(&rest, "\n")), take, context, err) < 0) {
            error_wrap(err, "%s, line %d", path, number);
            return error_as(err, ERROR_USAGE);
        }
    }
    return 0;
}

/* A pipe in its place would hold us for good. */
static int check_regular(const char *path, struct error *err)
{
    struct stat file;

    if (stat(path, &file) < 0)
        return error_errno(err, "cannot read %s", path);
    return S_ISREG(file.st_mode) ? 0 : error_usage(err, "%s is not a regular file", path);
}

/* Where the file really is, and its lines that take a variable from the host. */
static int note_variable_file(struct texts *reach, const struct option_input *input,
                              struct error *err)
{
    struct pool *pool = input->pool;
    struct texts entries = {0};
    const char *path;

    if (option_parse_host_path(input, &path, err) < 0 || check_regular(path, err) < 0)
        return -1;

    AUTO_FREE char *text = file_read_text(AT_FDCWD, path, CONFIG_SIZE_MAX, err);
    if (!text || dotenv_parse(pool, text, input->text, &entries, err) < 0)
        return -1;
    APPEND(pool, reach, pool_format(pool, "reads %s", path));
    FOR_EACH (entry, entries)
        if (!strchr(entry, '='))
            APPEND(pool, reach, pool_format(pool, "takes the host's variable %s", entry));
    return 0;
}

/* The path of the host that the option has just been given, if any. */
static const char *path_in(const struct options *options, const struct option_row *row)
{
    const struct spec *spec = &options->spec;

    if (row == OPTION_ROW(spec.mounts))
        return spec->mounts.items[spec->mounts.count - 1]->host;
    if (row == OPTION_ROW(spec.image))
        return *spec->image == '/' ? spec->image : NULL;
    if (row == OPTION_ROW(spec.kernel))
        return spec->kernel;
    return row == OPTION_ROW(spec.workspace) ? spec->workspace : NULL;
}

static bool fits_in_file(const struct option_row *row)
{
    return row->traits & (OPTION_SANDBOX | OPTION_IN_FILES);
}

static int report_unknown_key(struct pool *pool, const char *key, struct error *err)
{
    struct texts known = {0};

    for (const struct option_row *row = option_rows; row->name; row++)
        if (fits_in_file(row))
            APPEND(pool, &known, row->name);

    const char *guess = typos_guess(key, known);
    return guess ? error_set(err, "unknown key '%s': did you mean %s?", key, guess)
                 : error_set(err, "unknown key '%s'", key);
}

static int take_option(void *context, const char *key, char *value, struct error *err)
{
    const struct reading *reading = context;
    struct config *config = reading->config;
    struct pool *pool = reading->pool;
    const struct option_row *row = options_find(key);

    if (!row)
        return report_unknown_key(pool, key, err);
    if (!fits_in_file(row))
        return error_set(err, "%s cannot be set in a file", key);

    const char *base = row == OPTION_ROW(spec.workspace) ? reading->project : config->directory;
    struct option_input input = {row, text_unquote(value), base, pool, NULL};
    if ((row->type == &option_variable_file &&
         note_variable_file(&config->reach, &input, err) < 0) ||
        options_set(pool, &config->options, row, input.text, base, err) < 0)
        return error_wrap(err, "%s", row->name);
    if (path_in(&config->options, row))
        APPEND(pool, &config->reach, pool_format(pool, "uses %s", path_in(&config->options, row)));
    if (!config->risky && !(row->traits & OPTION_HARMLESS))
        config->risky = row->name;
    return 0;
}

struct config *config_read(struct pool *pool, const char *directory, const char *project,
                           struct error *err)
{
    struct config *config = pool_alloc(pool, sizeof(*config));

    config->directory = directory;
    config->path = pool_format(pool, "%s/" CONFIG_NAME, directory);
    if (check_regular(config->path, err) < 0)
        return err->code == ENOENT || err->code == EACCES ? config : NULL;
    config->text = pool_adopt(pool, file_read_text(AT_FDCWD, config->path, CONFIG_SIZE_MAX, err));
    if (!config->text || config_parse(config->text, config->path, take_option,
                                      &(struct reading){pool, config, project}, err) < 0)
        return NULL;
    return config;
}

struct config *config_read_own(struct pool *pool, const char *project, struct error *err)
{
    const char *directory = pool_adopt(pool, paths_user(PATHS_CONFIG, "", err));

    return directory ? config_read(pool, directory, project, err) : NULL;
}
