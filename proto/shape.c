#include "proto/shape.h"

#include "base/file.h"
#include "proto/json.h"

#define FILE_MAX                                                                                   \
    (32 * MIB) /* room for a record with all the rules and variables that it may have */

#define WRITER(name)                                                                               \
    json_t *name(const struct shape *shape __attribute__((unused)), const void *field)
#define READER(name)                                                                               \
    int name(const struct shape *shape __attribute__((unused)), void *field, const json_t *json,   \
             struct pool *pool __attribute__((unused)), struct error *err)

static WRITER(write_flag)
{
    return json_boolean(*(const bool *)field);
}

static READER(read_flag)
{
    *(bool *)field = json_is_true(json);
    return json_is_boolean(json) ? 0 : error_usage(err, "it must be true or false");
}

static WRITER(write_number)
{
    return json_integer((json_int_t) * (const uint64_t *)field);
}

static READER(read_number)
{
    if (!json_is_integer(json) || json_integer_value(json) < 0)
        return error_usage(err, "it must be a whole number, and not negative");
    *(uint64_t *)field = (uint64_t)json_integer_value(json);
    return 0;
}

static READER(read_bits)
{
    *(uint64_t *)field = (uint64_t)json_integer_value(json);
    return json_is_integer(json) ? 0 : error_usage(err, "it must be a whole number");
}

static WRITER(write_integer)
{
    const int64_t *number = *(const int64_t *const *)field;

    return number ? json_integer(*number) : json_null();
}

static READER(read_integer)
{
    *(void **)field = pool_alloc(pool, sizeof(int64_t));
    return read_bits(shape, *(void **)field, json, pool, err);
}

static WRITER(write_text)
{
    const char *text = *(const char *const *)field;

    return text ? json_from_bytes(text) : json_null();
}

static READER(read_text)
{
    *(const char **)field = pool_adopt(pool, json_to_bytes(json));
    return json_is_string(json) ? 0 : error_usage(err, "it must be a string");
}

static WRITER(write_pairs)
{
    json_auto_t *object = json_object();

    FOR_EACH (pair, *(const struct texts *)field) {
        AUTO_FREE char *name = must_format("%.*s", (int)strcspn(pair, "="), pair);

        json_object_set_new(object, name, json_from_bytes(strchr(pair, '=') + 1));
    }
    return json_incref(object);
}

static READER(read_pairs)
{
    const char *name, *text;
    json_t *value;

    json_object_foreach ((json_t *)json, name, value) {
        if (read_text(shape, &text, value, pool, err) < 0)
            return -1;
        APPEND(pool, (struct texts *)field, pool_format(pool, "%s=%s", name, text));
    }
    return json_is_object(json) ? 0 : error_usage(err, "it must be an object");
}

const struct shape shape_flag = {.write = write_flag, .read = read_flag};
const struct shape shape_number = {.write = write_number, .read = read_number};
const struct shape shape_bits = {.write = write_number, .read = read_bits};
const struct shape shape_integer = {.write = write_integer, .read = read_integer};
const struct shape shape_text = {.write = write_text, .read = read_text};
const struct shape shape_pairs = {.write = write_pairs, .read = read_pairs};

WRITER(shape_write_word)
{
    return json_string(shape->words[*(const unsigned *)field]);
}

READER(shape_read_word)
{
    for (unsigned i = 0; json_is_string(json) && shape->words[i]; i++) {
        if (strcmp(shape->words[i], json_string_value(json)) == 0) {
            *(unsigned *)field = i;
            return 0;
        }
    }
    return error_usage(err, "it must be a word such as \"%s\"", *shape->words);
}

WRITER(shape_write_struct)
{
    const void *value = *(const void *const *)field;
    json_auto_t *object = value ? json_object() : json_null();

    if (value)
        members_write(shape->members, value, object);
    return json_incref(object);
}

READER(shape_read_struct)
{
    if (!json_is_object(json))
        return error_usage(err, "it must be an object");
    *(void **)field = pool_alloc(pool, shape->size);
    return members_read(shape->members, *(void **)field, json, pool, err);
}

json_t *shape_write(const struct shape *shape, const void *value)
{
    return shape->write(shape, &value);
}

json_t *shape_write_list(const struct shape *shape, const void *list)
{
    json_auto_t *array = json_array();

    FOR_EACH (item, *(const struct list *)list)
        json_array_append_new(array, shape_write(shape, item));
    return json_incref(array);
}

void *shape_read(const struct shape *shape, const json_t *json, struct pool *pool,
                 struct error *err)
{
    void *value = NULL;

    return shape->read(shape, &value, json, pool, err) < 0 ? NULL : value;
}

static bool is_empty(const json_t *value)
{
    return json_is_null(value) || json_is_false(value) ||
           (json_is_integer(value) && !json_integer_value(value)) ||
           (json_is_array(value) && !json_array_size(value)) ||
           (json_is_object(value) && !json_object_size(value));
}

void member_write(const struct member *member, const void *owner, json_t *json)
{
    const void *field = (const char *)owner + member->offset;
    json_auto_t *value = member->flags & MEMBER_LIST ? shape_write_list(member->shape, field)
                                                     : member->shape->write(member->shape, field);

    if (member->flags & MEMBER_INLINE) {
        if (json_is_object(value))
            json_object_update(json, value);
    } else if (!is_empty(value) || !(member->flags & (MEMBER_SPARSE | MEMBER_NULLABLE))) {
        json_object_set(json, member->name, value);
    } else if (member->flags & MEMBER_NULLABLE) {
        json_object_set(json, member->name, json_null());
    }
}

int shape_read_list(const struct shape *shape, void *list, const json_t *json, struct pool *pool,
                    struct error *err)
{
    for (size_t i = 0; i < json_array_size(json); i++) {
        const void *item = shape_read(shape, json_array_get(json, i), pool, err);

        if (!item)
            return -1;
        list_append(pool, list, item);
    }
    return json_is_array(json) ? 0 : error_usage(err, "it must be an array");
}

int member_read(const struct member *member, void *owner, const json_t *json, struct pool *pool,
                struct error *err)
{
    const struct shape *shape = member->shape;
    void *field = (char *)owner + member->offset;

    if (member->flags & MEMBER_INLINE)
        return shape->read(shape, field, json, pool, err);

    const json_t *value = json_object_get(json, member->name);
    if (!value || json_is_null(value))
        return member->flags & MEMBER_REQUIRED ? error_usage(err, "\"%s\" is missing", member->name)
                                               : 0;
    if ((member->flags & MEMBER_LIST ? shape_read_list(shape, field, value, pool, err)
                                     : shape->read(shape, field, value, pool, err)) < 0)
        return error_wrap(err, "\"%s\"", member->name);
    return 0;
}

void members_write(const struct member *members, const void *owner, json_t *json)
{
    for (; members && members->shape; members++)
        member_write(members, owner, json);
}

int members_read(const struct member *members, void *owner, const json_t *json, struct pool *pool,
                 struct error *err)
{
    for (; members && members->shape; members++)
        if (member_read(members, owner, json, pool, err) < 0)
            return -1;
    return 0;
}

char *shape_print(const struct shape *shape, const void *value, size_t flags, struct pool *pool)
{
    json_auto_t *json = shape_write(shape, value);

    return pool_adopt(pool, json_to_text(json, flags));
}

void *shape_load(const struct shape *shape, int dir, const char *path, struct pool *pool,
                 struct error *err)
{
    size_t size;
    AUTO_FREE char *text = file_read(dir, path, FILE_MAX, &size, err);
    json_auto_t *json = text ? json_loadb(text, size, 0, NULL) : NULL;

    return text ? shape_read(shape, json, pool, err) : NULL;
}

int shape_store(const struct shape *shape, const void *value, int dir, const char *name,
                struct error *err)
{
    AUTO_POOL struct pool pool = {0};
    const char *text = shape_print(shape, value, JSON_INDENT(2), &pool);

    return file_replace(dir, name, text, strlen(text), err);
}
