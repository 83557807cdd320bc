/*
 * Comes before every source of the library. jansson's allocator is the host's, and a value that it
 * could not make would otherwise just be missing, as a rule might be from a policy. These make that
 * the same failure as must_alloc's.
 */
#pragma once

#include <errno.h>
#include <jansson.h>

#include "base/util.h"

static inline int checked_status(int status)
{
    if (status < 0 && errno == ENOMEM)
        out_of_memory();
    return status;
}

static inline void *checked_value(void *value)
{
    checked_status(value ? 0 : -1);
    return value;
}

/* The parser drops a byte for which it has no room, and may succeed all the same. */
static inline json_t *checked_load(const char *text, size_t size, size_t flags, json_error_t *error)
{
    errno = 0;

    json_t *value = json_loadb(text, size, flags, error);
    if (errno == ENOMEM) {
        json_decref(value);
        out_of_memory();
    }
    return value;
}

#define json_array() ((json_t *)checked_value(json_array()))
#define json_copy(...) ((json_t *)checked_value(json_copy(__VA_ARGS__)))
#define json_deep_copy(...) ((json_t *)checked_value(json_deep_copy(__VA_ARGS__)))
#define json_dumps(...) ((char *)checked_value(json_dumps(__VA_ARGS__)))
#define json_integer(...) ((json_t *)checked_value(json_integer(__VA_ARGS__)))
#define json_loadb(...) checked_load(__VA_ARGS__)
#define json_object() ((json_t *)checked_value(json_object()))
#define json_pack(...) ((json_t *)checked_value(json_pack(__VA_ARGS__)))
#define json_sprintf(...) ((json_t *)checked_value(json_sprintf(__VA_ARGS__)))
#define json_string(...) ((json_t *)checked_value(json_string(__VA_ARGS__)))
#define json_stringn(...) ((json_t *)checked_value(json_stringn(__VA_ARGS__)))

#define json_array_append(...) checked_status(json_array_append(__VA_ARGS__))
#define json_array_append_new(...) checked_status(json_array_append_new(__VA_ARGS__))
#define json_array_extend(...) checked_status(json_array_extend(__VA_ARGS__))
#define json_array_insert_new(...) checked_status(json_array_insert_new(__VA_ARGS__))
#define json_dump_callback(...) checked_status(json_dump_callback(__VA_ARGS__))
#define json_object_set(...) checked_status(json_object_set(__VA_ARGS__))
#define json_object_set_new(...) checked_status(json_object_set_new(__VA_ARGS__))
#define json_object_update(...) checked_status(json_object_update(__VA_ARGS__))
#define json_object_update_new(...) checked_status(json_object_update_new(__VA_ARGS__))
