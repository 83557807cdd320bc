#include "sandbox/net/names.h"

#include <string.h>

#include "base/hash.h"

#define STAND_INS UINT32_C(0xc6130000) /* 198.19.0.0/16, which RFC 2544 keeps off the Internet */
#define BUCKET_BITS 10

static LIST_HEAD(bucket, known_name) buckets[1 << BUCKET_BITS];
static TAILQ_HEAD(, known_name) oldest_first = TAILQ_HEAD_INITIALIZER(oldest_first);
static unsigned count;

static struct bucket *bucket_of(uint32_t address)
{
    return &buckets[address * UINT32_C(0x9e3779b1) >> (32 - BUCKET_BITS)];
}

const struct known_name *names_next(uint32_t address, const struct known_name *previous)
{
    const struct known_name *known =
        previous ? LIST_NEXT(previous, bucket) : LIST_FIRST(bucket_of(address));

    while (known && known->address != address)
        known = LIST_NEXT(known, bucket);
    return known;
}

static struct known_name *find(const char *name, uint32_t address)
{
    struct known_name *known;

    LIST_FOREACH (known, bucket_of(address), bucket)
        if (known->address == address && !strcmp(known->text, name))
            break;
    return known;
}

bool names_has(const char *name, uint32_t address)
{
    return find(name, address);
}

static struct known_name *take_out(struct known_name *known)
{
    LIST_REMOVE(known, bucket);
    TAILQ_REMOVE(&oldest_first, known, age);
    count--;
    return known;
}

void names_learn(const char *name, uint32_t address)
{
    struct known_name *known = find(name, address);

    if (known) {
        take_out(known);
    } else {
        known = must_alloc(sizeof(*known) + strlen(name) + 1);
        known->address = address;
        memcpy(known->text, name, strlen(name));
    }
    if (count == NAMES_MAX)
        free(take_out(TAILQ_FIRST(&oldest_first)));
    LIST_INSERT_HEAD(bucket_of(address), known, bucket);
    TAILQ_INSERT_TAIL(&oldest_first, known, age);
    count++;
}

/* It follows from the name, so a name keeps its stand-in from one run to the next. */
uint32_t names_stand_in(const char *name)
{
    for (uint16_t number = (uint16_t)hash_bytes(HASH_START, name, strlen(name));; number++) {
        const struct known_name *holder = names_next(STAND_INS | number, NULL);

        if (!holder || !strcmp(holder->text, name)) {
            names_learn(name, STAND_INS | number);
            return STAND_INS | number;
        }
    }
}

bool names_is_stand_in(uint32_t address)
{
    return address >> 16 == STAND_INS >> 16;
}
