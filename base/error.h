/*
 * Host failures travel up to a main as one line: what failed, on what, and what to do about it.
 * A function that can fail takes a `struct error *` last, and returns -1 or NULL after filling it.
 */
#pragma once

#include <errno.h>

#include "base/util.h"

struct error {
    int code; /* the errno behind it, or 0 */
    char text[1024];
};

void error_format(struct error *err, int code, const char *format, ...) PRINTF_LIKE(3);
void error_prepend(struct error *err, const char *format, ...) PRINTF_LIKE(2);

static inline int error_result(void)
{
    return -1;
}

/* Each of these gives -1, so that a failure is one statement: `return error_errno(err, ...);` */
#define error_set(err, ...) (error_format(err, 0, __VA_ARGS__), error_result())
/* Adds ": " and the text of `code`, or of errno. */
#define error_code(err, code, ...) (error_format(err, code, __VA_ARGS__), error_result())
#define error_errno(err, ...) error_code(err, errno, __VA_ARGS__)
/* Puts context and ": " before an error that is already filled. */
#define error_wrap(err, ...) (error_prepend(err, __VA_ARGS__), error_result())
