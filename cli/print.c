/* Reports, for programs and for people. */
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "cli/cli.h"

#define COLUMNS_MAX 16
#define CELL_MAX 4096

/* All ASCII, since a terminal may be reading. */
int cli_print_json(json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    putchar('\n');
    json_decref(value);
    return 0;
}

/* Returns the width, taking each character for one column. */
static int format_cell(char text[CELL_MAX], const json_t *cell)
{
    const char *raw = json_is_string(cell) ? json_string_value(cell) : "-";
    int width = 0;

    text_escape(text, CELL_MAX, raw, strlen(raw));
    for (; *text; text++)
        width += (*text & 0xc0) != 0x80;
    return width;
}

int cli_print_table(json_t *rows)
{
    int widths[COLUMNS_MAX] = {0};
    char text[CELL_MAX];
    json_t *row, *cell;
    size_t i, column;

    json_array_foreach (rows, i, row) {
        json_array_foreach (row, column, cell) {
            int width = format_cell(text, cell);

            widths[column] = MAX(widths[column], width);
        }
    }
    json_array_foreach (rows, i, row) {
        json_array_foreach (row, column, cell) {
            int padding = widths[column] - format_cell(text, cell) + 2;

            printf("%s%*s", text, column + 1 < json_array_size(row) ? padding : 0, "");
        }
        putchar('\n');
    }
    json_decref(rows);
    return 0;
}
