#include "sandbox/net/audit.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/events.h"
#include "base/fd.h"
#include "base/log.h"

#define PART_MAX 512 /* of a line: a name and some numbers */
#define FLUSH_BYTES (64 * KIB)
#define FLUSH_MS 1000

static void flush_expired(struct event_timer *timer);

static int directory = -1;
static struct buffer lines;
static struct event_timer flush_timer = {.expired = flush_expired};

void audit_open(int dir)
{
    directory = dir;
}

void audit_flush(void)
{
    struct stat status;

    events_stop_timer(&flush_timer);
    if (!lines.length)
        return;
    if (fstatat(directory, AUDIT_FILE, &status, 0) == 0 &&
        (size_t)status.st_size + lines.length > AUDIT_FILE_MAX)
        renameat(directory, AUDIT_FILE, directory, AUDIT_OLDER_FILE);

    AUTO_CLOSE int fd =
        openat(directory, AUDIT_FILE, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || fd_write_all(fd, buffer_bytes(&lines), lines.length) < 0)
        log_limited("cannot write " AUDIT_FILE ": %s", strerror(errno));
    buffer_drop(&lines, lines.length);
}

static void flush_expired(struct event_timer *timer)
{
    (void)timer;
    audit_flush();
}

static PRINTF_LIKE(1) void add(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    int length = vsnprintf(buffer_reserve(&lines, PART_MAX), PART_MAX, format, arguments);
    va_end(arguments);
    lines.length += (size_t)MIN(length, PART_MAX - 1);
}

static void begin_line(const char *event, const struct remote *remote)
{
    char date[sizeof("2000-01-01T00:00:00")], address[ADDRESS_TEXT_SIZE];
    struct timespec now;
    struct tm fields;

    if (lines.length >= FLUSH_BYTES)
        audit_flush();
    if (!flush_timer.deadline)
        events_start_timer(&flush_timer, FLUSH_MS);
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(date, sizeof(date), "%FT%T", gmtime_r(&now.tv_sec, &fields));
    add("{\"time\":\"%s.%03dZ\",\"event\":\"%s\",\"direction\":\"%s\",\"protocol\":\"%s\"", date,
        (int)(now.tv_nsec / (long)NS_PER_MS), event, remote->inbound ? "in" : "out",
        remote->protocol ? rule_protocol_name(remote->protocol) : "dns");
    if (remote->name)
        add(",\"name\":\"%s\"", remote->name);
    if (remote->address)
        add(",\"address\":\"%s\"", address_format(remote->address, address));
    if (remote->port)
        add(",\"port\":%u", remote->port);
}

void audit_flow(const struct remote *remote, const struct audit_totals *totals, const char *ending)
{
    begin_line("flow", remote);
    add(",\"sent\":%" PRIu64 ",\"received\":%" PRIu64 ",\"ms\":%" PRIu64 ",\"ending\":\"%s\"}\n",
        totals->sent, totals->received, (clock_ns() - totals->began) / NS_PER_MS, ending);
}

void audit_denial(const struct remote *remote, const char *reason)
{
    begin_line("denial", remote);
    add(",\"reason\":\"%s\"}\n", reason);
}
