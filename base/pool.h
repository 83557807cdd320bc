/*
 * Memory that is freed all at once, and lists and maps that live in it. Settings, requests and
 * answers are trees of small values that share their parts: with one pool for a whole operation, a
 * struct is copied by assignment, and nothing in it has an owner of its own.
 */
#pragma once

#include <string.h>

#include "base/util.h"

/* Zeroed, it is empty. */
struct pool {
    void **blocks;
    size_t count;
};

void pool_free(struct pool *pool);
#define AUTO_POOL __attribute__((cleanup(pool_free)))

/* Takes over a block of malloc's, and returns it. NULL gives NULL. */
void *pool_adopt(struct pool *pool, void *block);
/* Takes over all blocks of `other`, which is then empty. */
void pool_absorb(struct pool *pool, struct pool *other);
#define pool_alloc(pool, size) pool_adopt(pool, must_alloc(size))
#define pool_format(pool, ...) ((char *)pool_adopt(pool, must_format(__VA_ARGS__)))
/* A pointer to a copy of a struct. */
#define POOL_COPY(pool, ...)                                                                       \
    ({                                                                                             \
        __auto_type original = (__VA_ARGS__);                                                      \
        (typeof(original) *)memcpy(pool_alloc(pool, sizeof(original)), &original,                  \
                                   sizeof(original));                                              \
    })

/* A list of pointers, none of them NULL. Appending to one copy of a list never changes another. */
#define LIST_OF(type)                                                                              \
    {                                                                                              \
        type **items; /* NOLINT(bugprone-macro-parentheses): it is a type */                       \
        size_t count, room;                                                                        \
    }
struct list LIST_OF(const void);
struct texts LIST_OF(const char);

void list_append(struct pool *pool, struct list *list, const void *item);
#define APPEND(pool, to, ...)                                                                      \
    list_append(pool, (struct list *)(to), (typeof(*(to)->items)){__VA_ARGS__})
#define FOR_EACH(item, list)                                                                       \
    for (typeof(*(list).items) *item##_at = (list).items, item;                                    \
         item##_at && item##_at < (list).items + (list).count && ((item) = *item##_at);            \
         item##_at++)

/* `vector` ends with NULL, and is not copied. */
struct texts texts_of(const char *const *vector);
#define WORDS(...) ((const char *[]){__VA_ARGS__, NULL})
#define TEXTS(...) texts_of(WORDS(__VA_ARGS__))
struct texts texts_concat(struct pool *pool, struct texts first, struct texts second);
bool texts_have(struct texts texts, const char *text);
/* What follows the last item that begins with `name` and `separator`, or NULL. */
const char *texts_value(struct texts texts, const char *name, char separator);
/* One text, with each item between `before` and `after`. */
char *texts_join(struct pool *pool, struct texts texts, const char *before, const char *after);

/* From texts, which are not copied, to pointers. Zeroed, it is empty. */
struct map {
    struct map_slot *slots;
    size_t count, room;
};

const void *map_get(const struct map *map, const char *key);
void map_put(struct pool *pool, struct map *map, const char *key, const void *value);
