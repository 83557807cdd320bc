#include "cli/report.h"

#include <string.h>
#include <time.h>

#include "cli/commands.h"
#include "cli/work/work.h"
#include "sdk/sandboxes.h"

int report_if_json(const struct invocation *invocation, const char *name, struct error *err)
{
    if (!json_get_flag(invocation->options, "json"))
        return 0;

    json_t *description = name ? sandboxes_describe(name, err) : NULL;
    if (!description && name && err->code != ENOENT)
        return -1;
    return cli_print_json(description ? description
                                      : json_pack("{ss?ss}", "name", name, "state", "absent"));
}

static bool is_chosen(const json_t *description, const json_t *options)
{
    const json_t *name = json_object_get(options, "name");
    json_t *label;
    size_t i;

    json_array_foreach (json_object_get(options, "label"), i, label) {
        AUTO_FREE char *key = json_to_bytes(label);
        char *wanted = key;

        strsep(&wanted, "=");

        const char *value = json_get_text(json_object_get(description, "labels"), key);
        if (!value || strcmp(value, wanted) != 0)
            return false;
    }
    return !name || json_equal(name, json_object_get(description, "name"));
}

json_t *report_chosen(const struct invocation *invocation, struct error *err)
{
    json_auto_t *all = sandboxes_list(err);
    json_t *chosen = all ? json_array() : NULL, *description;
    size_t i;

    json_array_foreach (all, i, description)
        if (is_chosen(description, invocation->options))
            json_array_append(chosen, description);
    return chosen;
}

int cli_list(const struct invocation *invocation, struct error *err)
{
    json_auto_t *list = report_chosen(invocation, err);
    json_t *sandbox;
    size_t i;

    if (!list)
        return -1;
    if (json_get_flag(invocation->options, "json"))
        return cli_print_json(json_incref(list));

    json_t *rows = json_pack("[[sssss]]", "NAME", "STATE", "KEPT", "IMAGE", "WORKSPACE");
    json_array_foreach (list, i, sandbox)
        json_array_append_new(
            rows, json_pack("[s s s s? s?]", json_get_text(sandbox, "name"),
                            json_get_text(sandbox, "state"),
                            json_is_false(json_object_get(sandbox, "kept")) ? "no" : "yes",
                            json_get_text(sandbox, "image"), json_get_text(sandbox, "workspace")));
    return cli_print_table(rows);
}

static void add_row(json_t *rows, const char *title, json_t *value)
{
    if (value)
        json_array_append_new(rows, json_pack("[so]", title, value));
}

json_t *report_time(json_int_t seconds)
{
    time_t when = (time_t)seconds;
    char text[64];

    strftime(text, sizeof(text), "%F %T", localtime(&when));
    return seconds ? json_string(text) : NULL;
}

static int print_status(const json_t *sandbox)
{
    static const char *const texts[] = {"name", "state", "reason", "workspace", "image", "accel"};
    const json_t *options = json_object_get(sandbox, "options");
    json_t *rows = json_array(), *label;
    size_t i;

    for (i = 0; i < ARRAY_SIZE(texts); i++)
        add_row(rows, texts[i], json_string(json_get_text(sandbox, texts[i])));
    add_row(rows, "machine",
            json_sprintf("%lld processors, %lld MiB", json_get_number(options, "cpus"),
                         json_get_number(options, "memory") / (json_int_t)MIB));
    if (json_get_flag(sandbox, "kept"))
        add_row(rows, "disk",
                json_sprintf("%lld of %lld MiB",
                             json_get_number(sandbox, "disk-used") / (json_int_t)MIB,
                             json_get_number(options, "disk") / (json_int_t)MIB));
    add_row(rows, "created", report_time(json_get_number(sandbox, "created")));
    add_row(rows, "started", report_time(json_get_number(sandbox, "started")));
    json_array_foreach (json_object_get(options, "label"), i, label)
        add_row(rows, "label", json_incref(label));
    return cli_print_table(rows);
}

int cli_status(const struct invocation *invocation, struct error *err)
{
    AUTO_FREE char *name = cli_sandbox_name(invocation, *invocation->operands, err);
    json_auto_t *sandbox = name ? sandboxes_describe(name, err) : NULL;

    if (!sandbox)
        return -1;
    if (json_get_text(sandbox, "error"))
        return error_set(err, "%s", json_get_text(sandbox, "error"));
    if (work_describe(sandbox, err) < 0)
        return -1;
    if (json_get_flag(invocation->options, "json"))
        return cli_print_json(json_incref(sandbox));
    print_status(sandbox);
    work_print_repositories(sandbox);
    return 0;
}
