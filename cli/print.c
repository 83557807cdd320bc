#include "cli/print.h"

#include <float.h>
#include <inttypes.h>
#include <time.h>

#include "base/text.h"

#define CELL_MAX 4096

int print_flush(struct error *err)
{
    static int failure; /* the stream remembers that there was one, but not which */

    if ((fflush(stdout) != 0 || ferror(stdout)) && !failure)
        failure = errno ?: EIO;
    return failure ? error_code(err, failure, "cannot write to standard output") : 0;
}

/* All ASCII, since a terminal may be reading. */
static int dump(json_t *value, size_t flags)
{
    json_dumpf(value, stdout, flags | JSON_ENSURE_ASCII);
    putchar('\n');
    json_decref(value);
    return 0;
}

int print_value(json_t *value)
{
    return dump(value, JSON_INDENT(2) | JSON_REAL_PRECISION(DBL_DIG));
}

int print_value_as_line(json_t *value)
{
    return dump(value, 0);
}

int print_json(const struct shape *shape, const void *value)
{
    return print_value(shape_write(shape, value));
}

int print_json_list(const struct shape *shape, const void *list)
{
    return print_value(shape_write_list(shape, list));
}

void table_add(struct table *table, const char *const *cells, size_t count)
{
    table->columns = count;
    for (size_t i = 0; i < count; i++) {
        const char *raw = cells[i] ?: "-";
        char text[CELL_MAX];

        text_escape(text, sizeof(text), raw, strlen(raw));
        APPEND(table->pool, &table->cells, pool_format(table->pool, "%s", text));
    }
}

/* It takes each character for one column. */
static int width_of(const char *text)
{
    int width = 0;

    for (; *text; text++)
        width += (*text & 0xc0) != 0x80;
    return width;
}

int table_print(const struct table *table)
{
    int *widths = pool_alloc(table->pool, (table->columns + 1) * sizeof(*widths));
    const char *const *cells = table->cells.items;

    for (size_t i = 0; i < table->cells.count; i++)
        widths[i % table->columns] = MAX(widths[i % table->columns], width_of(cells[i]));
    for (size_t i = 0; i < table->cells.count; i++) {
        if ((i + 1) % table->columns)
            printf("%s%*s", cells[i], widths[i % table->columns] - width_of(cells[i]) + 2, "");
        else
            puts(cells[i]);
    }
    return 0;
}

const char *cell_number(struct pool *pool, uint64_t number)
{
    return pool_format(pool, "%" PRIu64, number);
}

const char *cell_megabytes(struct pool *pool, uint64_t bytes)
{
    return pool_format(pool, "%.1fM", (double)bytes / MIB);
}

const char *cell_time(struct pool *pool, uint64_t seconds)
{
    const struct tm *local = localtime(&(time_t){(time_t)seconds});
    char text[64];

    return seconds && local && strftime(text, sizeof(text), "%F %T", local)
               ? pool_format(pool, "%s", text)
               : NULL;
}
