#include "base/log.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"

__attribute__((format(printf, 1, 0))) static void emit(const char *format, va_list args)
{
    char raw[PIPE_BUF / 2];
    char line[PIPE_BUF]; /* one write, so that threads and processes do not interleave */
    int saved_errno = errno;

    vsnprintf(raw, sizeof(raw), format, args);
    size_t length = (size_t)snprintf(line, NAME_MAX, "%.64s: ", program_invocation_short_name);
    length += text_escape(line + length, sizeof(line) - length, raw, strlen(raw));
    line[length++] = '\n';
    fd_write_all(STDERR_FILENO, line, length);
    errno = saved_errno;
}

void log_line(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    emit(format, args);
    va_end(args);
}

void log_limited(const char *format, ...)
{
    static __thread uint64_t second;
    static __thread unsigned lines;
    uint64_t now = clock_ns() / NS_PER_S;
    va_list args;

    if (now != second) {
        second = now;
        lines = 0;
    }
    if (lines == LOG_BURST)
        return;
    lines++;
    va_start(args, format);
    emit(format, args);
    va_end(args);
}
