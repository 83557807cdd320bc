#include "proto/option_values.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "proto/image_path.h"
#include "proto/record.h"

#define VARIABLE_FILE_MAX (1 * MIB) /* half of what Linux lets a program be given */

/* Gives NULL, so that a failure is one statement. */
#define refuse(err, ...) (error_format(err, 0, __VA_ARGS__), (json_t *)NULL)

/* The word among "a|b|c" that `text` is, in any case. */
static json_t *find_word(const char *words, const char *text)
{
    for (size_t length; *words; words += length + (words[length] == '|')) {
        length = strcspn(words, "|");
        if (strlen(text) == length && strncasecmp(words, text, length) == 0)
            return json_stringn(words, length);
    }
    return NULL;
}

static json_t *valid_string(const char *text, struct error *err)
{
    json_t *string = json_string(text);

    return string ? string : refuse(err, "'%s' is not valid UTF-8", text);
}

OPTION_PARSER(parse_switch)
{
    json_auto_t *yes = find_word("true|yes|on|1", input->text ? input->text : "true");
    json_auto_t *no = find_word("false|no|off|0", input->text ? input->text : "true");

    return yes || no ? json_boolean(yes) : refuse(err, "'%s' is not yes or no", input->text);
}

OPTION_PARSER(parse_text)
{
    return *input->text ? valid_string(input->text, err) : refuse(err, "the value is empty");
}

OPTION_PARSER(parse_choice)
{
    json_t *word = find_word(input->row->argument, input->text);

    return word ? word : refuse(err, "'%s' is not one of %s", input->text, input->row->argument);
}

OPTION_PARSER(parse_number)
{
    uint64_t number;

    if (text_to_number(input->text, input->row->min, input->row->max, &number, err) < 0)
        return NULL;
    return json_integer((json_int_t)number);
}

/* In whole mebibytes. */
OPTION_PARSER(parse_size)
{
    const struct option_row *row = input->row;
    uint64_t size;

    if (text_to_size(input->text, &size, err) < 0)
        return NULL;
    if (size < row->min || size > row->max)
        return refuse(err, "'%s' is not from %" PRIu64 "M to %" PRIu64 "G", input->text,
                      row->min / MIB, row->max / GIB);
    return json_integer((json_int_t)roundup(size, MIB));
}

OPTION_PARSER(parse_byte_count)
{
    const struct option_row *row = input->row;
    uint64_t size;

    if (text_to_size(input->text, &size, err) < 0)
        return NULL;
    if (size < row->min || size > row->max)
        return refuse(err, "'%s' is not from %" PRIu64 "K to %" PRIu64 "M", input->text,
                      row->min / KIB, row->max / MIB);
    return json_integer((json_int_t)size);
}

OPTION_PARSER(parse_duration)
{
    const uint64_t year = UINT64_C(365) * 24 * 60 * 60 * 1000;
    uint64_t milliseconds;

    if (text_to_duration(input->text, &milliseconds, err) < 0)
        return NULL;
    if (milliseconds > year)
        return refuse(err, "'%s' is longer than a year", input->text);
    return json_integer((json_int_t)milliseconds);
}

OPTION_PARSER(parse_name)
{
    return record_check_name(input->text, err) < 0 ? NULL : json_string(input->text);
}

/* A shell leaves ~ alone after "=" and in quotes, and a config file has no shell. */
static char *locate(const char *path, const char *base)
{
    const char *home = getenv("HOME");

    if (home && path[0] == '~' && (!path[1] || path[1] == '/'))
        return must_format("%s%s", home, path + 1);
    return base && *path != '/' ? must_format("%s/%s", base, path) : must_format("%s", path);
}

OPTION_PARSER(parse_host_path)
{
    if (!*input->text)
        return refuse(err, "the path is empty");

    AUTO_FREE char *path = locate(input->text, input->base);
    AUTO_FREE char *real = realpath(path, NULL);
    if (real && access(real, R_OK) == 0)
        return valid_string(real, err);
    error_errno(err, "cannot use %s", input->text);
    return NULL;
}

OPTION_PARSER(parse_host_directory)
{
    json_auto_t *path = parse_host_path(input, err);
    AUTO_FREE char *inside = path ? must_format("%s/.", json_string_value(path)) : NULL;

    if (inside && access(inside, X_OK) == 0)
        return json_incref(path);
    if (inside)
        error_errno(err, "cannot use %s", input->text);
    return NULL;
}

OPTION_PARSER(parse_image)
{
    if (*input->text == '~' || reference_is_path(input->text))
        return parse_host_path(input, err);
    return parse_text(input, err);
}

static bool is_below_root(const char *path)
{
    AUTO_FREE char *framed = must_format("%s/", path);

    return path[strspn(path, "/")] && !strstr(framed, "/../") && !strstr(framed, "/./");
}

/* The guest's path begins at the last ":/", so the host's may hold colons. */
OPTION_PARSER(parse_mount)
{
    AUTO_FREE char *host = must_format("%s", input->text);
    char *mode = strrchr(host, ':');
    bool read_only = mode && strcasecmp(mode, ":ro") == 0;
    char *guest = NULL;

    if (read_only || (mode && strcasecmp(mode, ":rw") == 0))
        *mode = '\0';
    for (char *next = host; (next = strstr(next, ":/")); next++)
        guest = next;
    if (!guest || guest == host)
        return refuse(err, "'%s' is not HOST:GUEST[:ro|rw] with an absolute GUEST", input->text);
    *guest++ = '\0';
    if (!is_below_root(guest))
        return refuse(err, "%s cannot be mounted on: name a plain path below /", guest);

    json_auto_t *source = parse_host_path(&(struct option_input){NULL, host, input->base}, err);
    json_auto_t *target = source ? valid_string(guest, err) : NULL;
    if (!target)
        return NULL;
    return json_pack("{sOsOsb}", "host", source, "guest", target, "read-only", read_only);
}

/* A name alone takes the host's value, and nothing if the host has none. */
OPTION_PARSER(parse_variable)
{
    size_t length = strcspn(input->text, "=");

    if (!length || strcspn(input->text, " \t") < length)
        return refuse(err, "'%.*s' is not the name of a variable", (int)length, input->text);
    if (input->text[length])
        return json_from_bytes(input->text);
    if (!getenv(input->text))
        return json_array();

    AUTO_FREE char *pair = must_format("%s=%s", input->text, getenv(input->text));
    return json_from_bytes(pair);
}

static json_t *parse_variable_line(char *line, struct error *err)
{
    if (strncmp(line, "export", 6) == 0 && (line[6] == ' ' || line[6] == '\t'))
        line += 6;

    char *value = line;
    const char *name = text_trim(strsep(&value, "="));
    AUTO_FREE char *pair =
        value ? must_format("%s=%s", name, text_unquote(value)) : must_format("%s", name);

    return parse_variable(&(struct option_input){.text = pair}, err);
}

OPTION_PARSER(parse_variable_file)
{
    AUTO_FREE char *path = locate(input->text, input->base);
    AUTO_FREE char *content = file_read_text(AT_FDCWD, path, VARIABLE_FILE_MAX, err);
    json_auto_t *variables = json_array();
    char *rest = content;

    for (int number = 1; rest; number++) {
        char *line = text_trim(strsep(&rest, "\n"));

        if (!*line || *line == '#')
            continue;

        json_auto_t *variable = parse_variable_line(line, err);
        if (!variable) {
            error_wrap(err, "%s, line %d", input->text, number);
            return NULL;
        }
        if (json_is_string(variable))
            json_array_append(variables, variable);
    }
    return content ? json_incref(variables) : NULL;
}

OPTION_PARSER(parse_label)
{
    if (!strchr(input->text, '=') || *input->text == '=')
        return refuse(err, "'%s' is not KEY=VALUE", input->text);
    return valid_string(input->text, err);
}
