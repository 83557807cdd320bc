#include "cli/config.h"

#include <ctype.h>
#include <fcntl.h>
#include <ini.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "cli/trust.h"
#include "proto/option_values.h"

#define CONFIG_SIZE_MAX (1 * MIB)

struct parser {
    config_taker *take;
    void *context;
    char *unread;
    char *value; /* of the line that inih has been given */
    int line, failed_line;
    struct error *err;
};

struct reading {
    struct config *config;
    const char *directory, *project;
};

/*
 * inih gets each line only as far as its separator. Its buffer is short, and it would take the
 * semicolons of a shell command for comments, and an indented key for more of the last value.
 */
static char *next_line(char *head, int size, void *context)
{
    struct parser *parser = context;

    if (!parser->unread || parser->failed_line)
        return NULL;

    char *line = text_trim(strsep(&parser->unread, "\n"));
    size_t length = strcspn(line, "=:");

    length += line[length] != '\0';
    parser->line++;
    parser->value = line + length;
    snprintf(head, (size_t)size, "%.*s\n", (int)MIN(length, (size_t)size - 2), line);
    return head;
}

static const struct option_row *row_for(const char *key, struct error *err)
{
    const struct option_row *row = options_find(key);

    if (row && row->traits & (OPTION_SANDBOX | OPTION_IN_FILES))
        return row;
    error_set(err, row ? "%s cannot be set in a file" : "unknown key '%s'", key);
    return NULL;
}

/* A pipe in its place would hold us for good. */
static int check_regular(const char *path, struct error *err)
{
    struct stat file;

    if (stat(path, &file) < 0)
        return error_errno(err, "cannot read %s", path);
    return S_ISREG(file.st_mode) ? 0 : error_set(err, "%s is not a regular file", path);
}

/* Where the file really is, and its lines that take a variable from the host. */
static int note_variable_file(json_t *reach, const struct option_input *input, struct error *err)
{
    json_auto_t *path = parse_host_path(input, err);

    if (!path || check_regular(json_string_value(path), err) < 0)
        return -1;

    AUTO_FREE char *text = file_read_text(AT_FDCWD, json_string_value(path), CONFIG_SIZE_MAX, err);
    json_array_append_new(reach, json_sprintf("reads %s", json_string_value(path)));
    for (char *rest = text; rest;) {
        const char *line = text_trim(strsep(&rest, "\n"));

        if (*line && *line != '#' && !strchr(line, '=')) {
            AUTO_FREE char *fact = must_format("takes the host's variable %s", line);

            json_array_append_new(reach, json_from_bytes(fact));
        }
    }
    return text ? 0 : -1;
}

static int note_reach(json_t *reach, const struct option_input *input, struct error *err)
{
    if (input->row->parse == parse_variable_file)
        return note_variable_file(reach, input, err);
    if (input->row->parse != parse_host_path && input->row->parse != parse_host_directory &&
        input->row->parse != parse_mount && input->row->parse != parse_image)
        return 0;

    json_auto_t *value = input->row->parse(input, err);
    const char *path =
        json_is_object(value) ? json_get_text(value, "host") : json_string_value(value);
    if (path && *path == '/')
        json_array_append_new(reach, json_sprintf("uses %s", path));
    return value ? 0 : -1;
}

static int apply(void *context, const char *key, char *value, struct error *err)
{
    const struct reading *reading = context;
    struct config *config = reading->config;
    const struct option_row *row = row_for(key, err);

    if (!row)
        return -1;

    struct option_input input = {row, text_unquote(value),
                                 strcmp(row->name, "workspace") == 0 ? reading->project
                                                                     : reading->directory};
    if (note_reach(config->reach, &input, err) < 0 ||
        options_set(config->options, row, input.text, input.base, err) < 0)
        return error_wrap(err, "%s", row->name);
    if (!config->risky && !(row->traits & OPTION_HARMLESS))
        config->risky = row->name;
    return 0;
}

static int take_entry(void *context, const char *section, const char *key, const char *empty)
{
    struct parser *parser = context;
    AUTO_FREE char *name = must_format("%s", key + strspn(key, "-"));
    int result;

    (void)empty;
    for (char *at = name; *at; at++)
        *at = (char)(*at == '_' ? '-' : tolower((unsigned char)*at));
    if (*section && strcasecmp(section, "agentvm") != 0 && strcasecmp(section, "agentvm-kvm") != 0)
        result = error_set(parser->err, "unknown section [%s]: keys need none", section);
    else
        result = parser->take(parser->context, name, parser->value, parser->err);
    if (result < 0)
        parser->failed_line = parser->line;
    return !parser->failed_line;
}

int config_parse(const char *text, const char *path, config_taker *take, void *context,
                 struct error *err)
{
    AUTO_FREE char *copy = must_format("%s", text);
    struct parser parser = {take, context, copy, .err = err};
    int line = ini_parse_stream(next_line, &parser, take_entry, &parser);

    if (line && line != parser.failed_line)
        error_set(err, "expected `key = value`");
    return line ? error_wrap(err, "%s, line %d", path, line) : 0;
}

int config_read(struct config *config, const char *directory, const char *project,
                struct error *err)
{
    *config = (struct config){.path = must_format("%s/" CONFIG_NAME, directory),
                              .options = json_object(),
                              .reach = json_array()};
    if (check_regular(config->path, err) < 0)
        return err->code == ENOENT || err->code == EACCES ? 0 : -1;
    if (!(config->text = file_read_text(AT_FDCWD, config->path, CONFIG_SIZE_MAX, err)))
        return -1;
    return config_parse(config->text, config->path, apply,
                        &(struct reading){config, directory, project}, err);
}

void config_free(struct config *config)
{
    free(config->path);
    free(config->text);
    json_decref(config->options);
    json_decref(config->reach);
}

json_t *config_load(const char *project, struct error *err)
{
    AUTO_FREE char *own_directory = paths_user(PATHS_CONFIG, "", err);
    AUTO_CONFIG struct config own = {0}, theirs = {0};

    if (!own_directory || config_read(&own, own_directory, project, err) < 0)
        return NULL;
    if (project &&
        (config_read(&theirs, project, project, err) < 0 || trust_require(&theirs, err) < 0))
        return NULL;
    return options_layer(own.options, theirs.options);
}
