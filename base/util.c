#include "base/util.h"

#include <stdarg.h>
#include <stdio.h>

static void *or_abort(void *block)
{
    if (!block)
        abort();
    return block;
}

void *must_alloc(size_t size)
{
    return or_abort(calloc(1, MAX(size, 1)));
}

void *must_realloc(void *block, size_t size)
{
    return or_abort(realloc(block, MAX(size, 1)));
}

char *must_format(const char *format, ...)
{
    char *text;
    va_list args;

    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    return or_abort(length < 0 ? NULL : text);
}
