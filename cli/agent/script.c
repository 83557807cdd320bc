#include "cli/agent/script.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/text.h"
#include "proto/json.h"
#include "sdk/command.h"

static void feed(int stream, const char *input)
{
    ssize_t sent;

    while (*input && (sent = send(stream, input, strlen(input), MSG_NOSIGNAL)) > 0)
        input += sent;
    shutdown(stream, SHUT_WR);
}

static char *collect(int stream, bool shows)
{
    struct buffer output = {0};
    char chunk[4 * KIB];

    for (ssize_t got; (got = read(stream, chunk, sizeof(chunk))) > 0;) {
        if (shows)
            text_print(stderr, chunk, (size_t)got);
        buffer_append(&output, chunk, (size_t)got);
        if (output.length > SCRIPT_OUTPUT_MAX)
            buffer_drop(&output, output.length - SCRIPT_OUTPUT_MAX);
    }

    char *text = must_format("%.*s", (int)output.length, buffer_bytes(&output) ?: "");
    buffer_free(&output);
    return text;
}

char *script_run(const char *sandbox, const struct script *script, struct error *err)
{
    json_t *request =
        json_pack("{ss ss ss s[ssoso*]}", "request", "exec", "user", "0", "workdir", "/", "argv",
                  "/bin/sh", "-c", json_sprintf("exec 2>&1\n%s", script->text), "sh",
                  script->argument ? json_from_bytes(script->argument) : NULL);
    struct command command;

    if (command_start(&command, sandbox, request, err) < 0)
        return NULL;
    feed(command.streams[STDIN_FILENO], script->input ?: "");

    char *output = collect(command.streams[STDOUT_FILENO], script->shows_output);
    json_auto_t *outcome = command_wait(&command);
    command_close(&command);
    if (!json_get_number(outcome, "status"))
        return output;
    if (!script->shows_output)
        text_print(stderr, output, strlen(output));
    if (json_get_text(outcome, "error"))
        error_set(err, "%s", json_get_text(outcome, "error"));
    else
        error_set(err, "a step ended with status %lld", json_get_number(outcome, "status"));
    free(output);
    return NULL;
}
