#include "cli/mcp/input.h"

#include <string.h>
#include <unistd.h>

#include "base/buffer.h"

#define LINE_SIZE_MAX (32 * MIB)
#define READ_SIZE (64 * KIB)

/* A message's text, with every object and array below the outermost left empty. */
struct outline {
    char text[4 * KIB];
    size_t length, depth;
    bool in_string, after_backslash;
};

struct line {
    struct buffer text; /* empty once it is too long */
    bool is_too_long;
    struct outline outline;
};

static void outline_add(struct outline *outline, char byte)
{
    size_t depth_before = outline->depth;

    if (outline->after_backslash)
        outline->after_backslash = false;
    else if (outline->in_string && byte == '\\')
        outline->after_backslash = true;
    else if (byte == '"')
        outline->in_string = !outline->in_string;
    else if (!outline->in_string && (byte == '{' || byte == '['))
        outline->depth++;
    else if (!outline->in_string && (byte == '}' || byte == ']') && outline->depth)
        outline->depth--;
    if (MIN(depth_before, outline->depth) <= 1 && outline->length < sizeof(outline->text))
        outline->text[outline->length++] = byte;
}

static void line_add(struct line *line, const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        outline_add(&line->outline, bytes[i]);
    line->is_too_long |= line->text.length + size > LINE_SIZE_MAX;
    if (line->is_too_long)
        buffer_free(&line->text);
    else if (size)
        buffer_append(&line->text, bytes, size);
}

static void reject(const struct line *line, const struct mcp_reader *reader, const char *why)
{
    json_auto_t *outline = json_loadb(line->outline.text, line->outline.length, 0, NULL);

    reader->reject(outline, line->is_too_long, why);
}

static void serve_line(struct line *line, const struct mcp_reader *reader)
{
    size_t length = line->text.length;
    json_error_t problem;

    if (line->is_too_long)
        return reject(line, reader, "a message is over the limit of 32 MiB");
    buffer_append(&line->text, "", 1);

    const char *text = buffer_bytes(&line->text);
    json_auto_t *message = json_loadb(text, length, JSON_ALLOW_NUL | JSON_DECODE_ANY, &problem);
    if (message)
        reader->serve(message);
    else if (strspn(text, " \t\r") < length)
        reject(line, reader, problem.text);
}

void mcp_read_input(const struct mcp_reader *reader)
{
    static char bytes[READ_SIZE];
    struct line line = {0};

    for (ssize_t got; (got = read(STDIN_FILENO, bytes, sizeof(bytes))) > 0;) {
        const char *at = bytes, *end = bytes + got;

        for (const char *newline; (newline = memchr(at, '\n', (size_t)(end - at)));
             at = newline + 1) {
            line_add(&line, at, (size_t)(newline - at));
            serve_line(&line, reader);
            buffer_free(&line.text);
            line = (struct line){0};
        }
        line_add(&line, at, (size_t)(end - at));
    }
    buffer_free(&line.text);
}
