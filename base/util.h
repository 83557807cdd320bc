/* Small tools that every folder uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h> /* MIN, MAX, roundup */

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define BIT(n) (UINT64_C(1) << (n))
#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

static inline void free_indirect(void *pointer)
{
    free(*(void **)pointer);
}
#define AUTO_FREE __attribute__((cleanup(free_indirect)))
/* Takes a pointer away from the variable that would clean it up. */
#define TAKE(pointer)                                                                              \
    ({                                                                                             \
        __auto_type taken = (pointer);                                                             \
        (pointer) = NULL;                                                                          \
        taken;                                                                                     \
    })

/* Aborts, except in the library, which has its own. */
void out_of_memory(void) __attribute__((noreturn));

/* These call it when memory runs out. The size must be one that we chose or have bounded. */
void *must_alloc(size_t size) __attribute__((returns_nonnull, malloc)); /* zeroed */
void *must_realloc(void *block, size_t size) __attribute__((returns_nonnull));
char *must_format(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));
