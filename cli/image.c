/* The commands on the store of images. agentvm-image does the work, and these show its answers. */
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "cli/commands.h"
#include "image/helper.h"
#include "image/reference.h"

static json_t *ask(const struct invocation *invocation, const char *command, const char *first,
                   const char *second, struct error *err)
{
    return helper_run((const char *[]){command, first, second, NULL}, STDIN_FILENO,
                      json_get_flag(invocation->options, "quiet"), err);
}

static bool wants_json(const struct invocation *invocation)
{
    return json_get_flag(invocation->options, "json");
}

/* Prints what --image can be given for the new image. */
static int report_stored(const struct invocation *invocation, json_t *answer)
{
    if (!answer)
        return -1;
    if (wants_json(invocation))
        return cli_print_json(answer);
    puts(json_get_text(answer, "name") ?: json_get_text(answer, "digest"));
    json_decref(answer);
    return 0;
}

int cli_image_pull(const struct invocation *invocation, struct error *err)
{
    return report_stored(invocation, ask(invocation, "pull", *invocation->operands, NULL, err));
}

int cli_image_import(const struct invocation *invocation, struct error *err)
{
    char **operands = invocation->operands;

    if (strcmp(operands[0], "-") == 0 && isatty(STDIN_FILENO))
        return error_set(err, "standard input is a terminal: pipe an archive in, or name a file");
    return report_stored(invocation, ask(invocation, "import", operands[0], operands[1], err));
}

static json_t *short_digest(const json_t *image)
{
    return json_stringn(json_get_text(image, "digest") + strlen(DIGEST_PREFIX),
                        DIGEST_SHORT_LENGTH);
}

static json_t *size_cell(const json_t *image)
{
    return json_sprintf("%.1fM", (double)json_get_number(image, "size") / MIB);
}

static json_t *date_cell(const json_t *image)
{
    time_t stored = json_get_number(image, "stored");
    char text[sizeof("2000-01-01")] = "";

    if (json_get_flag(image, "damaged"))
        return json_string("damaged");
    if (json_get_flag(image, "built-in"))
        return json_string("built in");
    strftime(text, sizeof(text), "%F", localtime(&stored));
    return json_string(text);
}

static json_t *sandboxes_cell(const json_t *image)
{
    json_t *cell = json_null(), *name;
    size_t i;

    json_array_foreach (json_object_get(image, "sandboxes"), i, name) {
        json_auto_t *earlier = cell;

        cell = i ? json_sprintf("%s,%s", json_string_value(earlier), json_string_value(name))
                 : json_incref(name);
    }
    return cell;
}

int cli_image_list(const struct invocation *invocation, struct error *err)
{
    json_auto_t *images = ask(invocation, "list", NULL, NULL, err);
    json_t *image;
    size_t i;

    if (!images)
        return -1;
    if (wants_json(invocation))
        return cli_print_json(json_incref(images));

    json_t *rows = json_pack("[[sssss]]", "NAME", "DIGEST", "SIZE", "STORED", "SANDBOXES");
    json_array_foreach (images, i, image) {
        const json_t *names = json_object_get(image, "names");

        for (size_t j = 0; j < MAX(json_array_size(names), 1); j++)
            json_array_append_new(rows, json_pack("[O?oooo]", json_array_get(names, j),
                                                  short_digest(image), size_cell(image),
                                                  date_cell(image), sandboxes_cell(image)));
    }
    return cli_print_table(rows);
}

int cli_image_remove(const struct invocation *invocation, struct error *err)
{
    json_auto_t *removed = json_array();

    for (char **operand = invocation->operands; *operand; operand++) {
        json_auto_t *answer = ask(invocation, "remove", *operand, NULL, err);

        if (!answer)
            return -1;
        json_array_append_new(removed, json_string(*operand));
    }
    return wants_json(invocation) ? cli_print_json(json_incref(removed)) : 0;
}

int cli_image_prune(const struct invocation *invocation, struct error *err)
{
    const char *scope = json_get_flag(invocation->options, "all") ? "all" : "unnamed";
    json_auto_t *images = ask(invocation, "prune", scope, NULL, err);
    json_t *image;
    size_t i;

    if (!images)
        return -1;
    if (wants_json(invocation))
        return cli_print_json(json_incref(images));

    json_t *rows = json_array();
    json_array_foreach (images, i, image)
        json_array_append_new(rows,
                              json_pack("[soo]", "removed", short_digest(image), size_cell(image)));
    return cli_print_table(rows);
}
