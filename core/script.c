#include "core/script.h"

#include <inttypes.h>
#include <sys/socket.h>

#include "base/embed.h"
#include "core/execution.h"

EMBED(script_prelude, "core/script.sh");
extern const char script_prelude[];

static void feed(int stream, const char *input)
{
    ssize_t sent;

    while (*input && (sent = send(stream, input, strlen(input), MSG_NOSIGNAL)) > 0)
        input += sent;
    shutdown(stream, SHUT_WR);
}

static void show_last_line(const struct caller *caller, const struct buffer *output)
{
    const char *start = buffer_bytes(output), *end = start + output->length;

    while (end > start && (end[-1] == '\n' || end[-1] == '\r'))
        end--;

    const char *line = end;
    while (line > start && line[-1] != '\n' && line[-1] != '\r')
        line--;
    caller->progress(line, (size_t)(end - line));
}

static char *collect(struct caller *caller, int stream, enum script_display display)
{
    bool has_progress = display == SCRIPT_SHOWS_PROGRESS && caller->progress;
    struct buffer output = {0};
    char chunk[4 * KIB];

    for (ssize_t got; (got = read(stream, chunk, sizeof(chunk))) > 0;) {
        buffer_append(&output, chunk, (size_t)got);
        if (output.length > SCRIPT_OUTPUT_MAX)
            buffer_drop(&output, output.length - SCRIPT_OUTPUT_MAX);
        if (display == SCRIPT_SHOWS_ALL && caller->show)
            caller->show(chunk, (size_t)got);
        if (has_progress)
            show_last_line(caller, &output);
    }
    if (has_progress)
        caller->progress("", 0);

    char *text = pool_format(caller->pool, "%.*s", (int)output.length, buffer_bytes(&output) ?: "");
    buffer_free(&output);
    return text;
}

struct texts script_argv(struct pool *pool, const char *text, struct texts arguments)
{
    const char *whole = pool_format(pool, "%s%s", script_prelude, text);

    return texts_concat(pool, TEXTS("/bin/sh", "-c", whole, "sh"), arguments);
}

char *script_run(struct caller *caller, const char *sandbox, const struct script *script,
                 struct error *err)
{
    struct pool *pool = caller->pool;
    const char *text =
        pool_format(pool, "%s%s", script->transfer ? "" : "exec 2>&1\n", script->text);
    const struct command command = {script_argv(pool, text, script->arguments), .user = "0",
                                    .workdir = "/"};
    enum script_display display = caller->quiet ? SCRIPT_SHOWS_NOTHING : script->display;
    AUTO_EXECUTION struct execution execution = EXECUTION_CLOSED;
    const int *streams = execution.streams;

    if (execution_start(caller, &execution, sandbox, REQUEST_EXEC, &command, err) < 0)
        return NULL;
    if (script->transfer && script->transfer(script->context, streams, err) < 0) {
        execution_tell(&execution, (struct follow_up){.signal = SIGKILL});
        shutdown(streams[STDOUT_FILENO], SHUT_RDWR);
        shutdown(streams[STDERR_FILENO], SHUT_RD); /* what has come can still be read */
        caller_show(caller, collect(caller, streams[STDERR_FILENO], SCRIPT_SHOWS_NOTHING));
        return NULL;
    }
    feed(streams[STDIN_FILENO], script->input ?: "");

    char *output =
        collect(caller, streams[script->transfer ? STDERR_FILENO : STDOUT_FILENO], display);
    const struct reply *end = execution_wait(&execution, -1, pool, err);
    if (!end || !end->outcome->status)
        return end ? output : NULL;
    if (display != SCRIPT_SHOWS_ALL)
        caller_show(caller, output);
    if (end->error)
        return AS_NULL(reply_to_error(end, err));
    return AS_NULL(error_set(err, "a step ended with status %" PRIu64, end->outcome->status));
}

int script_explain(struct pool *pool, const char *sandbox, const char *advice, struct error *err)
{
    const struct reply *reply = connection_call(
        pool, sandbox, &(struct request){.kind = REQUEST_NET_DENIALS}, &(struct error){0});
    const char *rule = reply ? denials_remedy(reply->denials) : NULL;
    const char *reason = pool_format(pool, "%s", err->text);

    if (rule)
        return error_set(err,
                         "%s, and the firewall refused a connection: try again with --allow %s",
                         reason, rule);
    return error_set(err, "%s: %s", reason, advice);
}
