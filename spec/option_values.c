#include "spec/option_values.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "base/text.h"
#include "proto/image_path.h"
#include "spec/record.h"

/* The options that have one value. */
#define YEAR_MS (UINT64_C(365) * 24 * 60 * 60 * 1000)

int option_find_word(const struct option_input *input, const char *const *words)
{
    for (int i = 0; words[i]; i++)
        if (strcasecmp(words[i], input->text) == 0)
            return i;
    return -1;
}

static OPTION_PARSER(parse_switch)
{
    bool is_on = !input->text || option_find_word(input, WORDS("true", "yes", "on", "1")) >= 0;

    if (!is_on && option_find_word(input, WORDS("false", "no", "off", "0")) < 0)
        return error_set(err, "'%s' is not yes or no", input->text);
    *(bool *)field = is_on;
    return 0;
}

static int take_utf8(const struct option_input *input, const char *text, void *field,
                     struct error *err)
{
    if (!text_is_utf8(text))
        return error_set(err, "'%s' is not valid UTF-8", text);
    *(const char **)field = pool_format(input->pool, "%s", text);
    return 0;
}

OPTION_PARSER(option_parse_text)
{
    return *input->text ? take_utf8(input, input->text, field, err)
                        : error_set(err, "the value is empty");
}

static OPTION_PARSER(parse_name)
{
    return record_check_name(input->text, err) < 0 ? -1 : option_parse_text(input, field, err);
}

static OPTION_PARSER(parse_choice)
{
    int position = option_find_word(input, input->row->type->shape->words);

    if (position < 0)
        return error_set(err, "'%s' is not one of %s", input->text, input->row->argument);
    *(unsigned *)field = (unsigned)position;
    return 0;
}

static OPTION_PARSER(parse_number)
{
    return text_to_number(input->text, input->row->min, input->row->max, field, err);
}

static OPTION_PARSER(parse_byte_count)
{
    const struct option_row *row = input->row;
    uint64_t *size = field, unit = row->min < MIB ? KIB : MIB;

    if (text_to_size(input->text, size, err) < 0)
        return -1;
    if (*size < row->min || *size > row->max)
        return error_set(err, "'%s' is not from %" PRIu64 "%c to %" PRIu64 "%c", input->text,
                         row->min / unit, unit == KIB ? 'K' : 'M', row->max / unit / KIB,
                         unit == KIB ? 'M' : 'G');
    return 0;
}

/* In whole mebibytes. */
static OPTION_PARSER(parse_size)
{
    uint64_t *size = field;

    if (parse_byte_count(input, size, err) < 0)
        return -1;
    *size = roundup(*size, MIB);
    return 0;
}

static OPTION_PARSER(parse_duration)
{
    if (text_to_duration(input->text, field, err) < 0)
        return -1;
    return *(uint64_t *)field > YEAR_MS ? error_set(err, "'%s' is longer than a year", input->text)
                                        : 0;
}

static OPTION_PARSER(parse_rate)
{
    char *size = pool_format(input->pool, "%s", input->text), *slash = strrchr(size, '/');
    uint64_t *rate = field;

    if (slash && !strcasecmp(text_trim(slash), "/s"))
        *slash = '\0';
    if (text_to_size(size, rate, err) < 0 || (*rate && *rate < KIB))
        return error_set(
            err, "\"%s\" is not a rate; write bytes a second, from 1K up, or 0 for no limit",
            input->text);
    return 0;
}

/* A shell leaves ~ alone after "=" and in quotes, and a config file has no shell. */
const char *option_locate(const struct option_input *input, const char *path)
{
    const char *home = getenv("HOME");

    if (home && path[0] == '~' && (!path[1] || path[1] == '/'))
        return pool_format(input->pool, "%s%s", home, path + 1);
    return input->base && *path != '/' ? pool_format(input->pool, "%s/%s", input->base, path)
                                       : path;
}

OPTION_PARSER(option_parse_host_path)
{
    if (!*input->text)
        return error_set(err, "the path is empty");

    AUTO_FREE char *real = realpath(option_locate(input, input->text), NULL);
    if (!real || access(real, R_OK) < 0)
        return error_errno(err, "cannot use %s", input->text);
    return take_utf8(input, real, field, err);
}

static OPTION_PARSER(parse_host_directory)
{
    if (option_parse_host_path(input, field, err) < 0)
        return -1;
    if (access(pool_format(input->pool, "%s/.", *(const char **)field), X_OK) < 0)
        return error_errno(err, "cannot use %s", input->text);
    return 0;
}

static OPTION_PARSER(parse_image)
{
    struct stat file;

    if (texts_have(TEXTS("Dockerfile", "Containerfile"), input->text))
        return error_set(err, "%s is no image's name: write ./%s for the file", input->text,
                         input->text);
    if (*input->text != '~' && !reference_is_path(input->text))
        return option_parse_text(input, field, err);
    if (option_parse_host_path(input, field, err) < 0)
        return -1;
    /* A guest could aim one at another project, whose files would then be built into its image. */
    const char *typed = option_locate(input, input->text);
    if ((reference_is_dockerfile(*(const char **)field) || reference_is_dockerfile(typed)) &&
        lstat(typed, &file) == 0 && S_ISLNK(file.st_mode))
        return error_set(err, "%s is a link: name the Dockerfile itself", input->text);
    return 0;
}

/* clang-format off */
#define TYPE(parser, its_shape, type) {.parse = (parser), .shape = &(its_shape), .size = sizeof(type)}
const struct option_type option_switch = TYPE(parse_switch, shape_flag, bool);
const struct option_type option_text = TYPE(option_parse_text, shape_text, char *);
const struct option_type option_name = TYPE(parse_name, shape_text, char *);
const struct option_type option_number = TYPE(parse_number, shape_number, uint64_t);
const struct option_type option_size = TYPE(parse_size, shape_number, uint64_t);
const struct option_type option_byte_count = TYPE(parse_byte_count, shape_number, uint64_t);
const struct option_type option_duration = TYPE(parse_duration, shape_number, uint64_t);
const struct option_type option_rate = TYPE(parse_rate, shape_number, uint64_t);
const struct option_type option_workspace_mode = TYPE(parse_choice, workspace_mode_shape, unsigned);
const struct option_type option_net_mode = TYPE(parse_choice, net_mode_shape, unsigned);
const struct option_type option_accel = TYPE(parse_choice, accel_shape, unsigned);
const struct option_type option_host_file = TYPE(option_parse_host_path, shape_text, char *);
const struct option_type option_host_directory = TYPE(parse_host_directory, shape_text, char *);
const struct option_type option_image = TYPE(parse_image, shape_text, char *);
/* clang-format on */
