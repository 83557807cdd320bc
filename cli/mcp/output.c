#include "cli/mcp/output.h"

#include <inttypes.h>

#include "base/text.h"

#define REPLACEMENT "\xef\xbf\xbd"
#define CONTINUATIONS_MAX 3 /* in one character */
#define LAST_LINE_MAX 200

static bool is_continuation(char byte)
{
    return ((uint8_t)byte & 0xc0) == 0x80;
}

/* How many bytes at the start belong to a character that began before it. */
static size_t broken_start(const char *bytes, size_t size)
{
    size_t count = 0;

    while (count < MIN(size, CONTINUATIONS_MAX) && is_continuation(bytes[count]))
        count++;
    return count;
}

/* How many bytes at the end begin a character, and do not complete it. */
static size_t broken_end(const char *bytes, size_t size)
{
    for (size_t count = 1; count <= MIN(size, CONTINUATIONS_MAX); count++) {
        const char *start = bytes + size - count;

        if (!is_continuation(*start))
            return (uint8_t)*start >= 0xc0 && !text_character_size(start, count) ? count : 0;
    }
    return 0;
}

static void print_as_utf8(FILE *text, const char *bytes, size_t size)
{
    for (size_t at = 0, length; at < size; at += MAX(length, 1)) {
        length = bytes[at] ? text_character_size(bytes + at, size - at) : 0;
        fwrite(length ? bytes + at : REPLACEMENT, 1, length ?: strlen(REPLACEMENT), text);
    }
}

static void print_output(FILE *text, const char *title, struct captured *output, size_t head,
                         bool has_ended)
{
    size_t waiting = has_ended ? 0 : broken_end(output->bytes, output->size);
    size_t end = output->size - waiting, start = 0;

    if (!end)
        return;
    fputs(title, text);
    if (output->omitted) {
        size_t head_end = head - broken_end(output->bytes, head);

        start = head + broken_start(output->bytes + head, end - head);
        print_as_utf8(text, output->bytes, head_end);
        fprintf(text, "\n[output cut: %" PRIu64 " bytes are left out here]\n",
                output->omitted + start - head_end);
    }
    print_as_utf8(text, output->bytes + start, end - start);
    if (output->bytes[end - 1] != '\n')
        fputc('\n', text);
    memmove(output->bytes, output->bytes + end, waiting);
    output->size = waiting;
    output->omitted = 0;
}

void mcp_output_print(FILE *text, struct capture *capture, bool has_ended)
{
    print_output(text, "", &capture->outputs[0], capture->head, has_ended);
    print_output(text, "[stderr]\n", &capture->outputs[1], capture->head, has_ended);
}

char *mcp_output_last_line(const struct capture *capture)
{
    const struct captured *output = &capture->outputs[capture->outputs[0].size ? 0 : 1];
    const char *bytes = output->bytes;
    size_t end = output->size - broken_end(bytes, output->size);
    char *line = must_alloc(4 * LAST_LINE_MAX + 1); /* any byte may need an escape */

    while (end && (bytes[end - 1] == '\n' || bytes[end - 1] == '\r'))
        end--;

    size_t start = end;
    while (start && end - start < LAST_LINE_MAX && bytes[start - 1] != '\n' &&
           bytes[start - 1] != '\r')
        start--;
    start += broken_start(bytes + start, end - start);
    text_escape(line, 4 * LAST_LINE_MAX + 1, bytes + start, end - start);
    return line;
}
