/* The commands on the store of images. */
#include "base/text.h"
#include "cli/cli.h"
#include "cli/commands.h"
#include "cli/print.h"
#include "core/dockerfile/build.h"
#include "core/images.h"
#include "image/reference.h"

/* Prints what --image can be given for the new image. */
static int report_stored(const struct invocation *invocation, const struct new_image *image)
{
    if (!image)
        return -1;
    if (invocation->options.json)
        return print_json(&new_image_shape, image);
    puts(image->name ?: image->digest);
    return 0;
}

int cli_image_pull(const struct invocation *invocation, struct error *err)
{
    return report_stored(invocation,
                         images_pull(invocation->caller, cli_operand(invocation, 0), err));
}

static const char *find_dockerfile(struct pool *pool, const char *given, const char *context,
                                   struct error *err)
{
    const char *docker = pool_format(pool, "%s/Dockerfile", context);
    const char *podman = pool_format(pool, "%s/Containerfile", context);

    if (given)
        return *given == '/' ? given
                             : pool_format(pool, "%s/%s",
                                           (char *)pool_adopt(pool, getcwd(NULL, 0)) ?: ".", given);
    if (access(docker, F_OK) == 0)
        return docker;
    if (access(podman, F_OK) == 0)
        return podman;
    return AS_NULL(
        error_of(err, ERROR_NOT_FOUND, "%s has no Dockerfile: name one with --file", context));
}

/* The context stands for the workspace, so that its config files give their hides and rules. */
int cli_image_build(const struct invocation *invocation, struct error *err)
{
    struct options flags = invocation->options;
    struct pool *pool = invocation->pool;
    struct plan plan;

    if (options_set(pool, &flags, OPTION_ROW(spec.workspace), cli_operand(invocation, 0) ?: ".",
                    NULL, err) < 0)
        return -1;

    const char *context = flags.spec.workspace;
    const char *path = find_dockerfile(pool, flags.dockerfile, context, err);
    if (!path || plan_make(invocation->caller, &plan, &flags, false, err) < 0)
        return -1;
    return report_stored(invocation, dockerfile_build(invocation->caller, path, context, flags.tag,
                                                      plan.effective, err));
}

int cli_image_import(const struct invocation *invocation, struct error *err)
{
    const char *path = cli_operand(invocation, 0);

    if (text_equals(path, "-") && isatty(STDIN_FILENO))
        return error_usage(err, "standard input is a terminal: pipe an archive in, or name a file");
    return report_stored(invocation, images_import(invocation->caller, path, STDIN_FILENO,
                                                   cli_operand(invocation, 1), err));
}

static const char *short_digest(struct pool *pool, const struct image_entry *image)
{
    return pool_format(pool, "%.*s", DIGEST_SHORT_LENGTH, image->digest + strlen(DIGEST_PREFIX));
}

static const char *date_cell(struct pool *pool, const struct image_entry *image)
{
    if (image->damaged || image->built_in)
        return image->damaged ? "damaged" : "built in";
    return pool_format(pool, "%.*s", (int)strlen("2000-01-01"),
                       cell_time(pool, image->stored) ?: "-");
}

int cli_image_list(const struct invocation *invocation, struct error *err)
{
    struct pool *pool = invocation->pool;
    struct table table = {.pool = pool};
    struct image_entries images = {0};

    if (images_list(invocation->caller, &images, err) < 0)
        return -1;
    if (invocation->options.json)
        return print_json_list(&image_entry_shape, &images);
    if (invocation->options.quiet) {
        FOR_EACH (image, images)
            puts(image->names.count ? texts_join(pool, image->names, "\n", "") + 1 : image->digest);
        return 0;
    }
    TABLE_ADD(&table, "NAME", "DIGEST", "SIZE", "STORED", "SANDBOXES");
    FOR_EACH (image, images) {
        struct texts names = image->names.count ? image->names : TEXTS("-");

        FOR_EACH (name, names)
            TABLE_ADD(&table, name, short_digest(pool, image), cell_megabytes(pool, image->size),
                      date_cell(pool, image),
                      image->sandboxes.count ? texts_join(pool, image->sandboxes, ",", "") + 1
                                             : NULL);
    }
    return table_print(&table);
}

int cli_image_remove(const struct invocation *invocation, struct error *err)
{
    FOR_EACH (reference, invocation->operands)
        if (images_remove(invocation->caller, reference, err) < 0)
            return -1;
    return invocation->options.json ? print_json_list(&shape_text, &invocation->operands) : 0;
}

int cli_image_prune(const struct invocation *invocation, struct error *err)
{
    struct table table = {.pool = invocation->pool};
    struct image_entries images = {0};

    if (images_prune(invocation->caller, invocation->options.all, &images, err) < 0)
        return -1;
    if (invocation->options.json)
        return print_json_list(&image_entry_shape, &images);
    FOR_EACH (image, images)
        TABLE_ADD(&table, "removed", short_digest(table.pool, image),
                  cell_megabytes(table.pool, image->size));
    return table_print(&table);
}
