/* `logs`. The guest wrote most of it, so it is escaped. */
#include "core/logs.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/commands.h"
#include "cli/print.h"
#include "proto/json.h"

#define LINE_SIZE_MAX (64 * KIB) /* a longer one comes in pieces */

struct printer {
    bool as_json;
    uint64_t lines_to_skip;
    struct buffer line;
};

static void print_line(struct printer *printer, size_t length)
{
    const char *text = buffer_bytes(&printer->line);

    if (printer->as_json) {
        AUTO_FREE char *copy = must_format("%.*s", (int)length, text);

        copy[strcspn(copy, "\n")] = '\0';
        print_value_as_line(json_pack("{so}", "line", json_from_bytes(copy)));
    } else {
        text_print(stdout, text, length);
    }
    buffer_drop(&printer->line, length);
}

static bool print_lines(void *context, const char *bytes, size_t size)
{
    struct printer *printer = context;
    struct buffer *line = &printer->line;

    for (; size && printer->lines_to_skip; bytes++, size--)
        printer->lines_to_skip -= *bytes == '\n';
    buffer_append(line, bytes, size);
    for (const char *end; line->length && (end = memchr(buffer_bytes(line), '\n', line->length));)
        print_line(printer, (size_t)(end + 1 - buffer_bytes(line)));
    if (line->length > LINE_SIZE_MAX)
        print_line(printer, line->length);
    return print_flush(&(struct error){0}) == 0;
}

struct counter {
    uint64_t ended_lines;
    bool has_open_line;
};

static bool count_lines(void *context, const char *bytes, size_t size)
{
    struct counter *counter = context;

    for (size_t i = 0; i < size; i++)
        counter->ended_lines += bytes[i] == '\n';
    counter->has_open_line = bytes[size - 1] != '\n';
    return true;
}

static int skip_to_tail(struct printer *printer, const char *name, const char *tail,
                        struct error *err)
{
    struct counter counter = {0};
    uint64_t wanted;

    if (!tail || strcmp(tail, "all") == 0)
        return 0;
    if (text_to_number(tail, 0, UINT32_MAX, &wanted, err) < 0) {
        error_wrap(err, "--tail");
        return error_as(err, ERROR_USAGE);
    }
    if (logs_read(name, false, count_lines, &counter, err) < 0)
        return -1;

    uint64_t lines = counter.ended_lines + counter.has_open_line;
    printer->lines_to_skip = lines - MIN(lines, wanted);
    return 0;
}

int cli_logs(const struct invocation *invocation, struct error *err)
{
    const char *name = cli_sandbox(invocation, err);
    struct printer printer = {.as_json = invocation->options.json};

    if (!name || skip_to_tail(&printer, name, invocation->options.tail, err) < 0)
        return -1;

    int result = logs_read(name, invocation->options.follow, print_lines, &printer, err);
    if (printer.line.length)
        print_line(&printer, printer.line.length);
    buffer_free(&printer.line);
    return result;
}
