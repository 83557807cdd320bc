/* `logs`. The guest wrote most of it, so it is escaped. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/fd.h"
#include "base/text.h"
#include "cli/commands.h"
#include "proto/record.h"

#define CHUNK (64 * KIB)
#define FOLLOW_US 100000

struct reader {
    bool as_json;
    struct buffer line;
};

static void print_line(struct reader *reader, size_t length)
{
    const char *text = buffer_bytes(&reader->line);

    if (reader->as_json) {
        AUTO_FREE char *copy = must_format("%.*s", (int)length, text);

        copy[strcspn(copy, "\n")] = '\0';
        json_auto_t *entry = json_pack("{so}", "line", json_from_bytes(copy));
        json_dumpf(entry, stdout, JSON_ENSURE_ASCII);
        putchar('\n');
    } else {
        text_print(stdout, text, length);
    }
    buffer_drop(&reader->line, length);
}

static void print_rest_of(struct reader *reader, int fd)
{
    struct buffer *line = &reader->line;

    for (ssize_t got; (got = read(fd, buffer_reserve(line, CHUNK), CHUNK)) > 0;) {
        const char *end;

        line->length += (size_t)got;
        while ((end = memchr(buffer_bytes(line), '\n', line->length)))
            print_line(reader, (size_t)(end + 1 - buffer_bytes(line)));
        if (line->length > CHUNK)
            print_line(reader, line->length);
    }
    fflush(stdout);
}

static bool was_rotated(int dir, int fd)
{
    struct stat ours, current;

    return fstatat(dir, RECORD_LOG, &current, 0) == 0 &&
           (fstat(fd, &ours) < 0 || ours.st_ino != current.st_ino);
}

int cli_logs(const struct invocation *invocation, struct error *err)
{
    AUTO_FREE char *name = cli_sandbox_name(invocation, *invocation->operands, err);
    AUTO_CLOSE int dir = name ? record_open_dir(name, err) : -1;
    struct reader reader = {.as_json = json_get_flag(invocation->options, "json")};

    if (dir < 0)
        return -1;

    AUTO_CLOSE int fd = openat(dir, RECORD_OLD_LOG, O_RDONLY | O_CLOEXEC);
    for (;;) {
        bool more = json_get_flag(invocation->options, "follow") && record_is_locked(dir);
        bool rotated = was_rotated(dir, fd);

        print_rest_of(&reader, fd);
        if (rotated) {
            fd_close(&fd);
            if ((fd = openat(dir, RECORD_LOG, O_RDONLY | O_CLOEXEC)) < 0 && errno != ENOENT)
                return error_errno(err, "cannot read the log of %s", name);
        } else if (more) {
            usleep(FOLLOW_US);
        } else {
            break;
        }
    }
    if (reader.line.length)
        print_line(&reader, reader.line.length);
    buffer_free(&reader.line);
    return 0;
}
