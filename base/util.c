#include "base/util.h"

#include <stdarg.h>
#include <stdio.h>

__attribute__((weak)) void out_of_memory(void)
{
    abort();
}

static void *or_give_up(void *block)
{
    if (!block)
        out_of_memory();
    return block;
}

void *must_alloc(size_t size)
{
    return or_give_up(calloc(1, MAX(size, 1)));
}

void *must_realloc(void *block, size_t size)
{
    return or_give_up(realloc(block, MAX(size, 1)));
}

char *must_format(const char *format, ...)
{
    char *text;
    va_list args;

    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    return or_give_up(length < 0 ? NULL : text);
}
