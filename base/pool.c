#include "base/pool.h"

#include "base/hash.h"

void *pool_adopt(struct pool *pool, void *block)
{
    AUTO_FREE void *held = block;

    if (powerof2(pool->count))
        pool->blocks = must_realloc(pool->blocks, (2 * pool->count + 1) * sizeof(*pool->blocks));
    return pool->blocks[pool->count++] = TAKE(held);
}

void pool_free(struct pool *pool)
{
    while (pool->count)
        free(pool->blocks[--pool->count]);
    free(TAKE(pool->blocks));
}

void pool_absorb(struct pool *pool, struct pool *other)
{
    for (size_t i = 0; i < other->count; i++)
        pool_adopt(pool, TAKE(other->blocks[i]));
    pool_free(other);
}

/* A slot past the end that is not NULL belongs to another copy of the list. */
void list_append(struct pool *pool, struct list *list, const void *item)
{
    if (list->count >= list->room || list->items[list->count]) {
        const void **old = list->items;

        list->room = 2 * list->count + 4;
        list->items = pool_alloc(pool, list->room * sizeof(*old));
        for (size_t i = 0; i < list->count; i++)
            list->items[i] = old[i];
    }
    list->items[list->count++] = item;
}

struct texts texts_of(const char *const *vector)
{
    struct texts texts = {.items = (const char **)vector};

    while (vector && vector[texts.count])
        texts.count++;
    return texts;
}

struct texts texts_concat(struct pool *pool, struct texts first, struct texts second)
{
    struct texts both = {0};

    FOR_EACH (text, first)
        APPEND(pool, &both, text);
    FOR_EACH (text, second)
        APPEND(pool, &both, text);
    return both;
}

bool texts_have(struct texts texts, const char *text)
{
    FOR_EACH (item, texts)
        if (strcmp(item, text) == 0)
            return true;
    return false;
}

const char *texts_value(struct texts texts, const char *name, char separator)
{
    size_t length = strlen(name);

    for (size_t i = texts.count; i--;)
        if (strncmp(texts.items[i], name, length) == 0 && texts.items[i][length] == separator)
            return texts.items[i] + length + 1;
    return NULL;
}

char *texts_join(struct pool *pool, struct texts texts, const char *before, const char *after)
{
    size_t size = 1;

    FOR_EACH (text, texts)
        size += strlen(before) + strlen(text) + strlen(after);

    char *joined = pool_alloc(pool, size), *end = joined;
    FOR_EACH (text, texts)
        end = stpcpy(stpcpy(stpcpy(end, before), text), after);
    return joined;
}

struct map_slot {
    const char *key;
    const void *value;
};

/* The key's own slot, or else the free one that it would get. */
static struct map_slot *find_slot(const struct map *map, const char *key)
{
    size_t at = hash_bytes(HASH_START, key, strlen(key)) % map->room;

    while (map->slots[at].key && strcmp(map->slots[at].key, key) != 0)
        at = (at + 1) % map->room;
    return &map->slots[at];
}

const void *map_get(const struct map *map, const char *key)
{
    return map->room ? find_slot(map, key)->value : NULL;
}

void map_put(struct pool *pool, struct map *map, const char *key, const void *value)
{
    if (2 * map->count >= map->room) {
        struct map old = *map;

        map->room = 2 * old.room + 15;
        map->slots = pool_alloc(pool, map->room * sizeof(*map->slots));
        for (size_t i = 0; i < old.room; i++)
            if (old.slots[i].key)
                *find_slot(map, old.slots[i].key) = old.slots[i];
    }

    struct map_slot *slot = find_slot(map, key);
    map->count += !slot->key;
    *slot = (struct map_slot){key, value};
}
