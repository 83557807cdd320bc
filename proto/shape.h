/*
 * How a struct looks as JSON, said once in a table that both writes and reads it. Everything else
 * works on the structs. Texts may hold any bytes: see json_from_bytes. Members that a table does
 * not name are ignored, and those that are missing or null stay as they were.
 */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/pool.h"

/* `field` is the address of a bool, a uint64_t, an enum, or a pointer to a text or a struct. */
struct shape {
    json_t *(*write)(const struct shape *shape, const void *field);
    int (*read)(const struct shape *shape, void *field, const json_t *json, struct pool *pool,
                struct error *err);
    const struct member *members; /* of a struct. The last has no shape */
    size_t size;                  /* of that struct */
    const char *const *words;     /* of an enum. The last is NULL */
};

enum member_flag {
    MEMBER_REQUIRED = 1 << 0,
    MEMBER_SPARSE = 1 << 1,   /* left out while it is false, 0, NULL or empty */
    MEMBER_NULLABLE = 1 << 2, /* null while it is so */
    MEMBER_LIST = 1 << 3,     /* a LIST_OF that shape */
    MEMBER_INLINE = 1 << 4,   /* a struct whose members stand among those of its owner */
};

struct member {
    const char *name;
    size_t offset;
    const struct shape *shape;
    unsigned flags;
};

extern const struct shape shape_flag, shape_number, shape_text;
/* A uint64_t whose top bit is the sign in JSON; and a pointer to an int64_t, which may be absent.
 */
extern const struct shape shape_bits, shape_integer;
/* A struct texts of NAME=VALUE, as an object. */
extern const struct shape shape_pairs;

/* clang-format off */
#define MEMBER_AS(tag, field, name, shape, flags) {name, offsetof(struct tag, field), &(shape), flags}
/* For a field whose type says its shape. */
#define MEMBER(tag, field, name, flags)                                                            \
    {name, offsetof(struct tag, field),                                                            \
     _Generic(((struct tag *)0)->field, bool: &shape_flag, uint64_t: &shape_number,                \
              const char *: &shape_text, struct texts: &shape_text),                               \
     (flags) | _Generic(((struct tag *)0)->field, struct texts: MEMBER_LIST, default: 0)}
#define MEMBERS(...) ((const struct member[]){__VA_ARGS__, {0}})
#define SHAPE(tag, ...)                                                                            \
    {shape_write_struct, shape_read_struct, .members = MEMBERS(__VA_ARGS__), .size = sizeof(struct tag)}
#define SHAPE_OF_WORDS(names) {shape_write_word, shape_read_word, .words = (names)}
/* clang-format on */

typedef json_t *shape_writer(const struct shape *shape, const void *field);
typedef int shape_reader(const struct shape *shape, void *field, const json_t *json,
                         struct pool *pool, struct error *err);
shape_writer shape_write_struct, shape_write_word;
shape_reader shape_read_struct, shape_read_word;

/* Between one member of the struct at `owner` and the JSON object `json`. */
void member_write(const struct member *member, const void *owner, json_t *json);
int member_read(const struct member *member, void *owner, const json_t *json, struct pool *pool,
                struct error *err);
/* The same for a table of them, which may be NULL. */
void members_write(const struct member *members, const void *owner, json_t *json);
int members_read(const struct member *members, void *owner, const json_t *json, struct pool *pool,
                 struct error *err);

/* A new value for a struct, or for a LIST_OF them. */
json_t *shape_write(const struct shape *shape, const void *value);
json_t *shape_write_list(const struct shape *shape, const void *list);
/* A struct in the pool. */
void *shape_read(const struct shape *shape, const json_t *json, struct pool *pool,
                 struct error *err);
/* Appends to a LIST_OF them. */
int shape_read_list(const struct shape *shape, void *list, const json_t *json, struct pool *pool,
                    struct error *err);

/* The same as text. Reading a file that is missing fails with the code ENOENT. */
char *shape_print(const struct shape *shape, const void *value, size_t flags, struct pool *pool);
void *shape_load(const struct shape *shape, int dir, const char *path, struct pool *pool,
                 struct error *err);
/* As file_replace. */
int shape_store(const struct shape *shape, const void *value, int dir, const char *name,
                struct error *err);
