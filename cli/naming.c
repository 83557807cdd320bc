/* Which sandbox a command means. */
#include <string.h>
#include <unistd.h>

#include "base/buffer.h"
#include "cli/cli.h"
#include "proto/record.h"
#include "sdk/sandboxes.h"

static void report_choices(const json_t *names, struct error *err)
{
    struct buffer list = {0};
    json_t *name;
    size_t i;

    json_array_foreach (names, i, name) {
        buffer_append(&list, " ", 1);
        buffer_append(&list, json_string_value(name), json_string_length(name));
    }
    error_set(err, "this directory has several sandboxes; name one of:%.*s", (int)list.length,
              buffer_bytes(&list));
    buffer_free(&list);
}

static char *name_by_directory(struct error *err)
{
    AUTO_FREE char *here = getcwd(NULL, 0);
    json_auto_t *names = sandboxes_of_directory(here ? here : "", err);

    if (json_array_size(names) == 1)
        return json_to_bytes(json_array_get(names, 0));
    if (json_array_size(names) > 1) {
        report_choices(names, err);
    } else if (names) {
        error_set(err, "this directory has no sandbox: name one that `agentvm-kvm list` shows");
        err->code = ENOENT;
    }
    return NULL;
}

char *cli_sandbox_name(const struct invocation *invocation, const char *operand, struct error *err)
{
    const char *flag = json_get_text(invocation->options, "name");
    const char *name = operand ? operand : flag;

    if (!name)
        return name_by_directory(err);
    if (flag && strcmp(flag, name) != 0) {
        error_set(err, "two sandboxes are named: %s and %s", name, flag);
        return NULL;
    }
    return record_check_name(name, err) < 0 ? NULL : must_format("%s", name);
}
