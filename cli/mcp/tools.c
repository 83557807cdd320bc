#include "cli/mcp/tools.h"

#include "base/text.h"
#include "cli/mcp/commands.h"
#include "core/events.h"
#include "core/files.h"
#include "core/launch.h"
#include "proto/json.h"

#define NOTICES_SHOWN 5
#define EVENTS_MAX 4096 /* after one call: a guest can cause denials without end */

/*
 * Its arguments have the names and types of its row. It writes its answer to `text`, and returns 0,
 * 1 if that tells of a failure, or -1 with `err`.
 */
typedef int tool_handler(struct caller *caller, struct mcp_job *job, json_t *arguments, FILE *text,
                         struct error *err);

static int refuse_nul(const json_t *arguments, const char *key, struct error *err)
{
    const json_t *value = json_object_get(arguments, key);

    if (value && strlen(json_string_value(value)) != json_string_length(value))
        return error_usage(err, "bad arguments: %s holds a NUL", key);
    return 0;
}

static int run_command(struct caller *caller, struct mcp_job *job, json_t *arguments, FILE *text,
                       struct error *err)
{
    const double limit_ms = (double)job->policy->timeout_ms;
    const char *script, *directory = "", *input = "";
    size_t input_size = 0;
    double seconds = limit_ms / 1000;

    json_unpack(arguments, "{ss s?s s?s% s?F}", "command", &script, "workdir", &directory, "stdin",
                &input, &input_size, "timeout_seconds", &seconds);
    if (refuse_nul(arguments, "command", err) < 0 || refuse_nul(arguments, "workdir", err) < 0)
        return -1;
    if (seconds <= 0)
        return error_usage(err, "bad arguments: timeout_seconds must be above 0");

    struct command command = {TEXTS(script), .shell = true, .no_input = !input_size,
                              .workdir = *directory ? directory : NULL,
                              .timeout = (uint64_t)MAX(1, MIN(seconds * 1000, limit_ms))};
    return mcp_command_run(caller, job, &command, input, input_size, text, err);
}

static int wait_command(struct caller *caller, struct mcp_job *job, json_t *arguments, FILE *text,
                        struct error *err)
{
    json_int_t number;
    int kills = false;

    (void)caller;
    json_unpack(arguments, "{sI s?b}", "id", &number, "kill", &kills);
    return mcp_command_wait(job, (uint64_t)number, kills, text, err);
}

static int read_file(struct caller *caller, struct mcp_job *job, json_t *arguments, FILE *text,
                     struct error *err)
{
    const size_t limit = job->policy->output_max, longest_character = 4;
    const char *path;
    json_int_t offset = 0;
    size_t size, shown = 0;

    json_unpack(arguments, "{ss s?I}", "path", &path, "offset", &offset);
    if (refuse_nul(arguments, "path", err) < 0)
        return -1;
    if (offset < 0)
        return error_usage(err, "bad arguments: offset is negative");

    AUTO_FREE char *bytes = files_read(caller, job->policy->sandbox, path, (uint64_t)offset,
                                       limit + longest_character, &size, err);
    if (!bytes)
        return -1;
    for (size_t length; shown < size; shown += length) {
        length = bytes[shown] ? text_character_size(bytes + shown, size - shown) : 0;
        if (shown + MAX(length, 1) > limit)
            break;
        if (!length)
            return error_set(err, "%s is not UTF-8 text at byte %lld: read it with base64 or od",
                             path, offset + (json_int_t)shown);
    }
    fwrite(bytes, 1, shown, text);
    if (shown < size)
        fprintf(text, "\n[output cut: the file goes on at offset %lld]",
                offset + (json_int_t)shown);
    return 0;
}

static int write_file(struct caller *caller, struct mcp_job *job, json_t *arguments, FILE *text,
                      struct error *err)
{
    const char *path, *content;
    size_t size;

    json_unpack(arguments, "{ss ss%}", "path", &path, "content", &content, &size);
    if (refuse_nul(arguments, "path", err) < 0 ||
        files_write(caller, job->policy->sandbox, path, content, size, err) < 0)
        return -1;
    fprintf(text, "wrote %zu bytes", size);
    return 0;
}

#define PATH_HELP "A path in the sandbox. A relative one starts where commands do."

static const struct tool {
    const char *name;
    tool_handler *handle;
    bool only_reads;
    const char *description;
    struct parameter {
        const char *name, *type;
        bool is_required;
        const char *description;
    } parameters[5];
} tools[] = {
    {"run_command",
     run_command,
     false,
     "Runs a shell command in a Linux virtual machine, and gives its output and exit status. Files "
     "and background processes stay between calls; the directory and variables do not.",
     {{"command", "string", true, "Run by bash, or by sh if there is no bash."},
      {"workdir", "string", false, "The directory to run it in."},
      {"stdin", "string", false, "Its standard input. By default that is empty."},
      {"timeout_seconds", "number", false, "Ends it sooner than the user's limit does."}}},
    {"wait_command",
     wait_command,
     false,
     "Goes on waiting for a command that is still running, and gives its further output.",
     {{"id", "integer", true, "The one that run_command gave."},
      {"kill", "boolean", false, "Ends the command and its descendants first."}}},
    {"read_file",
     read_file,
     true,
     "Reads a UTF-8 text file in the virtual machine.",
     {{"path", "string", true, PATH_HELP},
      {"offset", "integer", false, "The byte to begin at, to go on after a cut."}}},
    {"write_file",
     write_file,
     false,
     "Writes a text file in the virtual machine, and makes the directories above it.",
     {{"path", "string", true, PATH_HELP},
      {"content", "string", true, "Replaces whatever the file held."}}},
};

static json_t *describe(const struct tool *tool)
{
    json_t *properties = json_object(), *required = json_array();

    for (const struct parameter *parameter = tool->parameters; parameter->name; parameter++) {
        json_object_set_new(
            properties, parameter->name,
            json_pack("{ss ss}", "type", parameter->type, "description", parameter->description));
        if (parameter->is_required)
            json_array_append_new(required, json_string(parameter->name));
    }
    return json_pack("{ss ss s{ss so so sb} s{sb}}", "name", tool->name, "description",
                     tool->description, "inputSchema", "type", "object", "properties", properties,
                     "required", required, "additionalProperties", false, "annotations",
                     "readOnlyHint", tool->only_reads);
}

json_t *mcp_tools_list(void)
{
    json_t *list = json_array();

    for (size_t i = 0; i < ARRAY_SIZE(tools); i++)
        json_array_append_new(list, describe(&tools[i]));
    return json_pack("{so}", "tools", list);
}

static bool has_type(const json_t *value, const char *type)
{
    if (strcmp(type, "number") == 0)
        return json_is_number(value);
    if (strcmp(type, "integer") == 0)
        return json_is_integer(value);
    return strcmp(type, "boolean") == 0 ? json_is_boolean(value) : json_is_string(value);
}

static int check_arguments(struct pool *pool, const struct tool *tool, json_t *arguments,
                           struct error *err)
{
    struct texts known = {0};
    const char *name;
    json_t *value;

    if (!json_is_object(arguments))
        return error_usage(err, "bad arguments: they are no object");
    for (const struct parameter *parameter = tool->parameters; parameter->name; parameter++) {
        value = json_object_get(arguments, parameter->name);
        if (value ? !has_type(value, parameter->type) : parameter->is_required)
            return error_usage(err, "bad arguments: %s needs a value of the type %s",
                               parameter->name, parameter->type);
        APPEND(pool, &known, parameter->name);
    }
    json_object_foreach (arguments, name, value)
        if (!texts_have(known, name))
            return error_usage(err, "bad arguments: %s has no '%.100s', only%s", tool->name, name,
                               texts_join(pool, known, " ", ""));
    return 0;
}

/* What the user would be told, such as why the git guard has refused a change. */
static void print_notices(FILE *text, struct subscription *events)
{
    struct error ignored;
    size_t shown = 0;

    for (size_t i = 0; i < EVENTS_MAX && shown < NOTICES_SHOWN; i++) {
        AUTO_POOL struct pool pool = {0};
        const char *line = subscription_next(events, 0, &pool, &ignored);
        json_auto_t *event = line ? json_loads(line, 0, NULL) : NULL;

        if (!event)
            return;
        if (text_equals(json_get_text(event, "event"), "notice")) {
            fprintf(text, "\n[the host says: %s]", json_get_text(event, "text") ?: "");
            shown++;
        }
    }
}

/* As a tool_handler, but it never fails: the answer then has the reason. */
static int answer(const struct tool *tool, struct mcp_job *job, json_t *arguments, FILE *text)
{
    AUTO_POOL struct pool pool = {0};
    __attribute__((cleanup(subscription_close))) struct subscription events = {
        .connection = CONNECTION_CLOSED};
    struct caller caller = {.pool = &pool};
    struct error err;

    bool is_subscribed = check_arguments(&pool, tool, arguments, &err) == 0 &&
                         launch_if_suspended(&caller, job->policy->sandbox, &err) == 0 &&
                         subscription_open(&events, job->policy->sandbox, &err) == 0;
    int status = is_subscribed ? tool->handle(&caller, job, arguments, text, &err) : -1;
    if (status < 0)
        text_print(text, err.text, strlen(err.text));
    if (is_subscribed)
        print_notices(text, &events);
    return status != 0;
}

static json_t *call(const struct tool *tool, struct mcp_job *job, json_t *arguments)
{
    AUTO_FREE char *content = NULL;
    size_t size = 0;
    FILE *text = open_memstream(&content, &size);

    if (!text)
        out_of_memory();

    bool is_error = answer(tool, job, arguments, text);
    fclose(text);
    return json_pack("{s[{ss ss%}] sb}", "content", "type", "text", "text", content, size,
                     "isError", is_error);
}

/* Models write null for an argument that they mean to leave out. */
static void drop_nulls(json_t *arguments)
{
    const char *name;
    json_t *value;
    void *next;

    json_object_foreach_safe (arguments, next, name, value)
        if (json_is_null(value))
            json_object_del(arguments, name);
}

json_t *mcp_tools_call(struct mcp_job *job, const char *tool, json_t *arguments)
{
    json_auto_t *none = json_object();

    if (!arguments || json_is_null(arguments))
        arguments = none;
    drop_nulls(arguments);
    for (size_t i = 0; tool && i < ARRAY_SIZE(tools); i++)
        if (strcmp(tools[i].name, tool) == 0)
            return call(&tools[i], job, arguments);
    return NULL;
}
