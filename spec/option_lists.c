/* The options that can be repeated: how an item is read, spelt, and replaced by a later one. */
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "spec/dotenv.h"
#include "spec/hides.h"
#include "spec/option_values.h"

#define VARIABLE_FILE_MAX (1 * MIB) /* half of what Linux lets a program be given */

static const char *spell_text(struct pool *pool, const void *item)
{
    (void)pool;
    return item;
}

static const char *name_of_pair(struct pool *pool, const void *item)
{
    return pool_format(pool, "%.*s", (int)strcspn(item, "="), (const char *)item);
}

static OPTION_PARSER(parse_texts)
{
    const char *text;

    if (option_parse_text(input, &text, err) < 0)
        return -1;
    list_append(input->pool, field, text);
    return 0;
}

const struct option_type option_texts = {parse_texts, &shape_text, .spell = spell_text};

static OPTION_PARSER(parse_label)
{
    if (!strchr(input->text, '=') || *input->text == '=')
        return error_set(err, "'%s' is not KEY=VALUE", input->text);
    return parse_texts(input, field, err);
}

const struct option_type option_labels = {parse_label, &shape_text, .spell = spell_text,
                                          .key = name_of_pair};

static OPTION_PARSER(parse_hide)
{
    const char *text;

    return option_parse_text(input, &text, err) < 0 ? -1
                                                    : hides_parse(input->pool, text, field, err);
}

static bool hide_is_meant(const struct option_input *input, const void *item)
{
    struct texts patterns = {0};

    return input->text &&
           hides_parse(input->pool, input->text, &patterns, &(struct error){0}) == 0 &&
           texts_have(patterns, item);
}

const struct option_type option_hides = {parse_hide, &shape_text, .spell = spell_text,
                                         .is_meant = hide_is_meant};

/* The guest's path begins at the last ":/", so the host's may hold colons. */
static struct mount split_mount(const struct option_input *input)
{
    char *host = pool_format(input->pool, "%s", input->text), *mode = strrchr(host, ':');
    struct mount mount = {.host = host, .read_only = mode && strcasecmp(mode, ":ro") == 0};
    char *colon = NULL;

    if (mount.read_only || (mode && strcasecmp(mode, ":rw") == 0))
        *mode = '\0';
    for (char *next = host; (next = strstr(next, ":/")); next++)
        colon = next;
    if (colon && colon != host) {
        *colon = '\0';
        mount.guest = colon + 1;
    }
    return mount;
}

static OPTION_PARSER(parse_mount)
{
    struct mount mount = split_mount(input);
    struct option_input part = *input;

    if (!mount.guest && strstr(input->text, "type="))
        return error_set(err, "'%s' is Docker's form: write HOST:GUEST[:ro]", input->text);
    /* Any other mode, such as :readonly, would become a part of a writable mount's name. */
    if (!mount.guest || fnmatch("*:+([a-zA-Z,=-])", mount.guest, FNM_EXTMATCH) == 0)
        return error_set(err, "'%s' is not HOST:GUEST[:ro|rw] with an absolute GUEST", input->text);

    const char *framed = pool_format(input->pool, "%s/", mount.guest);
    if (!framed[strspn(framed, "/")] || strstr(framed, "/../") || strstr(framed, "/./"))
        return error_set(err, "%s cannot be mounted on: name a plain path below /", mount.guest);
    if (fnmatch("+(/)@(proc/*|dev+(/)|sys+(/))", framed, FNM_EXTMATCH) == 0)
        return error_set(err, "%s cannot be mounted on: the guest's kernel fills it", mount.guest);
    part.text = mount.host;
    if (option_parse_host_path(&part, &mount.host, err) < 0)
        return -1;
    part.text = mount.guest;
    if (option_parse_text(&part, &mount.guest, err) < 0)
        return -1;
    list_append(input->pool, field, POOL_COPY(input->pool, mount));
    return 0;
}

static const char *spell_mount(struct pool *pool, const void *item)
{
    const struct mount *mount = item;

    return pool_format(pool, "%s:%s%s", mount->host, mount->guest, mount->read_only ? ":ro" : "");
}

static const char *place_of_mount(struct pool *pool, const void *item)
{
    (void)pool;
    return ((const struct mount *)item)->guest;
}

static size_t length_without_last_slashes(const char *path)
{
    size_t length = strlen(path);

    while (length && path[length - 1] == '/')
        length--;
    return length;
}

static bool is_same_place(const char *one, const char *other)
{
    size_t length = length_without_last_slashes(one);

    return length == length_without_last_slashes(other) && !strncmp(one, other, length);
}

/* By its place in the guest, or by its path on the host, which may be gone. */
static bool mount_is_meant(const struct option_input *input, const void *item)
{
    const struct mount *mount = item;

    if (!input->text)
        return false;

    struct mount given = split_mount(input);
    AUTO_FREE char *host = paths_resolve(option_locate(input, given.host));
    return is_same_place(given.guest ?: given.host, mount->guest) ||
           (!given.guest && strcmp(host, mount->host) == 0);
}

const struct option_type option_mounts = {parse_mount, &mount_shape, .spell = spell_mount,
                                          .key = place_of_mount, .is_meant = mount_is_meant};

/* A name alone takes the host's value, and nothing if the host has none. */
static void add_variable(struct pool *pool, struct texts *variables, const char *text)
{
    if (strchr(text, '='))
        APPEND(pool, variables, pool_format(pool, "%s", text));
    else if (getenv(text))
        APPEND(pool, variables, pool_format(pool, "%s=%s", text, getenv(text)));
}

static OPTION_PARSER(parse_variable)
{
    size_t length = strcspn(input->text, "=");

    /* The text is not quoted: it may be a value that has lost its name. */
    if (!length || strcspn(input->text, " \t") < length)
        return error_set(err, "write NAME=VALUE or NAME, with no space in the name");
    add_variable(input->pool, field, input->text);
    return 0;
}

static OPTION_PARSER(parse_variable_file)
{
    const char *path = option_locate(input, input->text);
    AUTO_FREE char *content = file_read_text(AT_FDCWD, path, VARIABLE_FILE_MAX, err);
    struct texts entries = {0};

    if (!content)
        return -1;
    if (dotenv_parse(input->pool, content, input->text, &entries, err) < 0)
        return -1;
    FOR_EACH (entry, entries) {
        add_variable(input->pool, field, entry);
        add_variable(input->pool, &input->options->env_from_files, entry);
    }
    return 0;
}

const struct option_type option_variables = {parse_variable, &shape_text, .spell = spell_text,
                                             .key = name_of_pair};
const struct option_type option_variable_file = {parse_variable_file, &shape_text,
                                                 .spell = spell_text, .key = name_of_pair};

static bool allows(const struct option_input *input)
{
    return strcmp(input->row->name, "allow") == 0;
}

static OPTION_PARSER(parse_rule)
{
    struct rule rule;

    if (rule_parse(&rule, allows(input), input->text, err) < 0)
        return -1;
    list_append(input->pool, field, POOL_COPY(input->pool, rule));
    return 0;
}

static const char *spell_rule(struct pool *pool, const void *item)
{
    return rule_line(pool, item);
}

/* What it matches, whatever its action. */
static const char *reach_of_rule(struct pool *pool, const void *item)
{
    const struct rule *rule = item;
    char text[RULE_TEXT_SIZE];

    return pool_format(pool, "%s %u", rule_format(rule, text), rule->protocols);
}

static bool rule_is_meant(const struct option_input *input, const void *item)
{
    char wanted[RULE_TEXT_SIZE], found[RULE_TEXT_SIZE];
    const struct rule *rule = item;
    struct rule given;
    struct error err;

    return rule->allow == allows(input) &&
           (!input->text || (rule_parse(&given, rule->allow, input->text, &err) == 0 &&
                             strcmp(rule_format(&given, wanted), rule_format(rule, found)) == 0));
}

const struct option_type option_rules = {parse_rule,
                                         &rule_shape,
                                         .spell = spell_rule,
                                         .key = reach_of_rule,
                                         .is_meant = rule_is_meant,
                                         .first_wins = true};

static OPTION_PARSER(parse_preset)
{
    static const char *const presets[] = {"models",     "forges", "languages", "system",
                                          "containers", "all",    NULL};
    int position = option_find_word(input, presets);

    if (position < 0)
        return error_set(err, "'%s' is not one of %s", input->text, input->row->argument);
    list_append(input->pool, field, presets[position]);
    return 0;
}

const struct option_type option_presets = {parse_preset, &shape_text, .spell = spell_text};

static OPTION_PARSER(parse_forward)
{
    struct texts singles = {0};

    if (forward_expand(input->pool, input->text, &singles, err) < 0)
        return -1;
    FOR_EACH (single, singles) {
        const struct forward *forward = forward_parse(input->pool, single, err);

        if (!forward)
            return -1;
        list_append(input->pool, field, forward);
    }
    return 0;
}

static const char *spell_forward(struct pool *pool, const void *item)
{
    return forward_format(pool, item);
}

/* One port of the host can lead to only one place. */
static const char *host_end_of_forward(struct pool *pool, const void *item)
{
    struct forward forward = *(const struct forward *)item;

    if (forward.host_port)
        forward.guest = (struct relay_request){.datagrams = forward.guest.datagrams};
    return forward_format(pool, &forward);
}

static bool forward_is_named(const struct option_input *input, const void *item)
{
    AUTO_POOL struct pool scratch = {0};
    struct texts singles = {0};

    if (input->text)
        forward_expand(&scratch, input->text, &singles, &(struct error){0});
    FOR_EACH (single, singles)
        if (forward_is_meant(item, 0, single))
            return true;
    return false;
}

const struct option_type option_forwards = {parse_forward, &forward_shape, .spell = spell_forward,
                                            .key = host_end_of_forward,
                                            .is_meant = forward_is_named};

static OPTION_PARSER(parse_port)
{
    uint64_t port;

    if (text_to_number(input->text, 1, UINT16_MAX, &port, err) < 0)
        return -1;
    list_append(input->pool, field, pool_format(input->pool, "%" PRIu64, port));
    return 0;
}

const struct option_type option_ports = {parse_port, &shape_text, .spell = spell_text};

static OPTION_PARSER(parse_secret)
{
    const struct secret *secret = secret_parse(input->pool, input->text, err);

    if (secret)
        list_append(input->pool, field, secret);
    return secret ? 0 : -1;
}

static const char *spell_secret(struct pool *pool, const void *item)
{
    const struct secret *secret = item;

    return pool_format(pool, "%s@%s%s%s", secret->placeholder ?: secret->name, secret->hosts,
                       secret->header ? " in " : "", secret->header ?: "");
}

static bool secret_is_meant(const struct option_input *input, const void *item)
{
    return input->text && text_equals(input->text, ((const struct secret *)item)->name);
}

const struct option_type option_secrets = {parse_secret, &secret_shape, .spell = spell_secret,
                                           .is_meant = secret_is_meant};
