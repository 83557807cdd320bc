#include "spec/record.h"

#include "base/clock.h"
#include "base/text.h"
#include "proto/json.h"
#include "spec/record_format_1.h"

#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

/* clang-format off */
#define LAYER(layer, name) MEMBER_AS(record, layers.of[layer], name, options_shape, MEMBER_SPARSE)
static const struct shape current_shape = SHAPE(record,
    MEMBER(record, format, "format", MEMBER_REQUIRED),
    MEMBER(record, name, "name", 0),
    MEMBER(record, kept, "kept", 0),
    MEMBER(record, is_spare, "spare", MEMBER_SPARSE),
    MEMBER(record, created, "created", 0),
    MEMBER(record, created_ns, "created-ns", 0),
    MEMBER(record, image_digest, "image-digest", MEMBER_SPARSE),
    MEMBER(record, project, "project", MEMBER_SPARSE),
    MEMBER(record, config_directories, "config-directories", MEMBER_SPARSE),
    MEMBER_AS(record, layers.of[LAYER_DEFAULTS], "defaults", options_shape, MEMBER_REQUIRED),
    LAYER(LAYER_RUNNER, "runner"),
    LAYER(LAYER_CONFIG, "config"),
    LAYER(LAYER_FLAGS, "flags"),
    LAYER(LAYER_UNTIL_STOP, "until-stop"),
    LAYER(LAYER_LIVE, "live"),
    MEMBER_AS(record, layers.removed, "removed", options_shape, MEMBER_SPARSE),
    MEMBER_AS(record, command, "command", command_shape, MEMBER_SPARSE),
    MEMBER(record, set_up, "set-up", MEMBER_SPARSE),
    MEMBER(record, network_off, "network-off", MEMBER_SPARSE),
    MEMBER_AS(record, placeholders, "placeholders", shape_pairs, MEMBER_SPARSE));
/* clang-format on */

static json_t *write_record(const struct shape *shape, const void *field)
{
    struct record record = **(const struct record *const *)field;

    (void)shape;
    record.format = RECORD_FORMAT;
    return shape_write(&current_shape, &record);
}

/* An option that is newer than the record gets today's default. */
static int read_record(const struct shape *shape, void *field, const json_t *json,
                       struct pool *pool, struct error *err)
{
    json_int_t format = json_get_number(json, "format");

    (void)shape;
    if (format > RECORD_FORMAT)
        return error_of(err, ERROR_REFUSED,
                        "it was made by a newer agentvm-kvm: upgrade to use it");

    struct record *record = *(struct record **)field =
        format == 1 ? record_read_format_1(pool, json, err)
                    : shape_read(&current_shape, json, pool, err);
    if (!record)
        return -1;
    record->layers.of[LAYER_DEFAULTS] =
        options_layer(pool, options_defaults(pool), record->layers.of[LAYER_DEFAULTS]);
    return 0;
}

const struct shape record_shape = {.write = write_record, .read = read_record};

int record_check_name(const char *name, struct error *err)
{
    size_t length = strlen(name);

    if (length > RECORD_NAME_MAX || !strspn(name, LETTERS_AND_DIGITS) ||
        strspn(name, LETTERS_AND_DIGITS "._-") != length)
        return error_usage(err, "'%.100s' cannot name a sandbox: use " RECORD_NAME_RULE, name);
    return 0;
}

struct record *record_new(struct pool *pool, const char *name, bool kept)
{
    uint64_t now = clock_wall_ns();

    return POOL_COPY(pool, (struct record){.format = RECORD_FORMAT,
                                           .name = name,
                                           .kept = kept,
                                           .created = now / NS_PER_S,
                                           .created_ns = now,
                                           .layers.of[LAYER_DEFAULTS] = options_defaults(pool)});
}

const struct spec *record_spec(struct pool *pool, const struct record *record)
{
    return &layers_resolve(pool, &record->layers)->spec;
}

static int check_transition(const char *name, const struct options *before,
                            const struct options *after, struct error *err)
{
    bool reviewed = before->spec.workspace_mode == WORKSPACE_REVIEW;
    const struct option_row *row = options_difference(before, after, OPTION_FIXED, 0);

    if (row)
        return error_of(err, ERROR_REFUSED,
                        "the sandbox %s was made with another --%s, which cannot change: "
                        "`agentvm-kvm destroy %s` makes way for a new one",
                        name, row->name, name);
    /* Its changes are to one directory, which may be renamed, and must not drop out of sight. */
    if (reviewed != (after->spec.workspace_mode == WORKSPACE_REVIEW) ||
        (reviewed && !text_equals(before->spec.workspace, after->spec.workspace) &&
         access(before->spec.workspace, F_OK) == 0))
        return error_of(err, ERROR_REFUSED,
                        "the sandbox %s cannot enter or leave review mode, or review another "
                        "directory while its own is there: use another --name",
                        name);
    return 0;
}

/* A file or a runner that says something else must not take a mount or a key from a running agent.
 */
static int check_running(struct pool *pool, const struct record *record,
                         const struct layers *layers, struct error *err)
{
    const struct options *before = layers_resolve(pool, &record->layers);
    struct layers with_old_flags = record->layers;

    with_old_flags.of[LAYER_RUNNER] = layers->of[LAYER_RUNNER];
    with_old_flags.of[LAYER_CONFIG] = layers->of[LAYER_CONFIG];

    const struct option_row *row =
        options_difference(before, layers_resolve(pool, layers), OPTION_SANDBOX,
                           OPTION_LIVE | OPTION_REFITS)
            ?: options_difference(before, layers_resolve(pool, &with_old_flags), OPTION_REFITS, 0);
    if (row)
        return error_of(
            err, ERROR_WRONG_STATE,
            "the sandbox %s is running or suspended with another %s--%s: `agentvm-kvm stop %s` "
            "first",
            record->name, row->argument ? "" : "setting of ", row->name, record->name);
    return 0;
}

const struct option_row *record_find_refit(struct pool *pool, const struct record *before,
                                           const struct record *after)
{
    return options_difference(layers_resolve(pool, &before->layers),
                              layers_resolve(pool, &after->layers), OPTION_REFITS, 0);
}

struct record *record_with_layers(struct pool *pool, const struct record *record,
                                  struct layers layers, bool has_guest, struct error *err)
{
    const struct options *after = layers_resolve(pool, &layers);
    struct record *changed = POOL_COPY(pool, *record);

    if (after->spec.workspace_mode == WORKSPACE_REVIEW && !record->kept)
        return AS_NULL(
            error_usage(err, "review mode needs a workspace, and a sandbox that is kept"));
    if (record->image_digest &&
        (check_transition(record->name, layers_resolve(pool, &record->layers), after, err) < 0 ||
         (has_guest && check_running(pool, record, &layers, err) < 0)))
        return NULL;
    if (spec_check(&after->spec, err) < 0)
        return NULL;
    layers.of[LAYER_DEFAULTS] = options_layer(pool, layers.of[LAYER_DEFAULTS],
                                              options_with_trait(pool, after, OPTION_FIXED));
    changed->layers = layers;
    return changed;
}

struct record *record_change(struct pool *pool, const struct record *record,
                             const struct change *change, bool has_guest, struct error *err)
{
    return record_with_layers(pool, record, layers_change(pool, record->layers, change), has_guest,
                              err);
}
