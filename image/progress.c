#include "image/progress.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/log.h"

#define BAR "=============================="
#define BAR_WIDTH ((int)sizeof(BAR) - 1)
#define ERASE_LINE "\r\033[K"

static bool silent, drawn;

void progress_silence(void)
{
    silent = true;
}

void progress_note(const char *format, ...)
{
    char text[1024];
    va_list args;

    if (silent)
        return;
    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    progress_clear();
    log_line("%s", text);
}

void progress_show(const char *label, uint64_t done, uint64_t total)
{
    static uint64_t due;
    uint64_t now = clock_ns();

    if (silent || now < due || !total)
        return;
    due = now + PROGRESS_REDRAW_NS;
    if (!isatty(STDERR_FILENO))
        return;
    fprintf(stderr, ERASE_LINE "%s [%-*.*s] %.1f of %.1f MiB", label, BAR_WIDTH,
            (int)(MIN(done, total) * BAR_WIDTH / total), BAR, (double)done / MIB,
            (double)total / MIB);
    drawn = true;
}

void progress_clear(void)
{
    if (drawn)
        fputs(ERASE_LINE, stderr);
    drawn = false;
}
