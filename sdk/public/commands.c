/* agentvm.h: commands, and the reading and writing of one file, which are commands of init's. */
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "base/text.h"
#include "proto/options.h"
#include "proto/status.h"
#include "sdk/capture.h"
#include "sdk/public/call.h"

#define DEFAULT_TERM "TERM=xterm"
#define AUTO_RESULT __attribute__((cleanup(agentvm_result_free)))

struct agentvm_command {
    struct command inner;
    json_t *outcome; /* once it has come */
};

void agentvm_result_free(struct agentvm_result *result)
{
    if (!result)
        return;
    free(result->reason);
    free(result->denials);
    free(result->out.bytes);
    free(result->err.bytes);
    *result = (struct agentvm_result){0};
}

static bool is_clear(struct agentvm_result *result, struct error *err)
{
    if (result)
        *result = (struct agentvm_result){0};
    return GIVEN(result);
}

/* Completes `draft` from the outcome, and moves it to `result`. */
static int conclude(const json_t *outcome, struct agentvm_result *draft,
                    struct agentvm_result *result, struct error *err)
{
    const char *reason = json_get_text(outcome, "error");

    draft->status = (int)json_get_number(outcome, "status");
    if (reason && draft->status == STATUS_OUR_FAILURE) {
        error_set(err, "%s", reason);
        err->code = json_get_flag(outcome, "ended") ? ESRCH : 0;
        return -1;
    }
    draft->timed_out = json_get_flag(outcome, "timed-out");
    draft->reason = reason ? must_format("%s", reason) : NULL;
    draft->denials = call_json_text(json_incref(json_object_get(outcome, "denials")));
    *result = *draft;
    *draft = (struct agentvm_result){0};
    return 0;
}

static int collect(struct agentvm_command *command, const struct agentvm_capture *capture,
                   struct agentvm_result *result, struct error *err)
{
    static const struct agentvm_capture usual = {.head = AGENTVM_OUTPUT_MAX};
    AUTO_RESULT struct agentvm_result draft = {0};

    if (command->outcome)
        return error_code(err, EINVAL, "the command has already been waited for");
    command->outcome = capture_run(&command->inner, capture ?: &usual,
                                   (struct agentvm_output *[]){&draft.out, &draft.err}, err);
    return command->outcome ? conclude(command->outcome, &draft, result, err) : -1;
}

static bool is_capture(const struct agentvm_capture *capture, struct error *err)
{
    return !capture || !capture->input_size || GIVEN(capture->input);
}

static void free_command(struct agentvm_command **command)
{
    if (!*command)
        return;
    shutdown((*command)->inner.connection.fd, SHUT_RDWR); /* a forked child may have it open too */
    command_close(&(*command)->inner);
    json_decref((*command)->outcome);
    free(*command);
}
#define AUTO_FREE_COMMAND __attribute__((cleanup(free_command)))

/* Takes the reference to `request`, which is NULL after a failure. */
static struct agentvm_command *start(const char *name, json_t *request, struct error *err)
{
    json_auto_t *held = request;

    if (!held || !call_is_name(name, err) || call_wake(name, err) < 0)
        return NULL;

    AUTO_FREE_COMMAND struct agentvm_command *command = must_alloc(sizeof(*command));
    return command_start(&command->inner, name, json_incref(held), err) < 0 ? NULL : TAKE(command);
}

static json_t *terminal_json(const struct agentvm_terminal *terminal, struct error *err)
{
    if (!GIVEN(terminal))
        return NULL;
    if (terminal->rows && terminal->columns)
        return json_pack("{sisi}", "rows", terminal->rows, "columns", terminal->columns);
    error_code(err, EINVAL, "a terminal of %u by %u", terminal->rows, terminal->columns);
    return NULL;
}

static json_t *exec_request(const char *const *argv, const char *const *strings,
                            const struct agentvm_terminal *terminal, struct error *err)
{
    json_auto_t *options = GIVEN(argv) ? call_options(strings, OPTION_COMMAND, err) : NULL;
    json_auto_t *size = options && terminal ? terminal_json(terminal, err) : NULL;

    if (!options || (terminal && !size))
        return NULL;
    if (json_object_get(options, "tty") || json_object_get(options, "no-tty")) {
        error_set(err, "the argument `terminal` of agentvm_spawn chooses a pty, not an option");
        call_invalid(err);
        return NULL;
    }

    json_auto_t *request = command_request(options, argv);
    if (size) {
        json_object_set(request, "terminal", size);
        json_array_insert_new(json_object_get(request, "env"), 0, json_string(DEFAULT_TERM));
    }
    return json_incref(request);
}

int agentvm_exec(const char *name, const char *const *argv, const char *const *options,
                 const struct agentvm_capture *capture, struct agentvm_result *result,
                 struct agentvm_error *error)
{
    CALL(error, -1);
    if (!is_clear(result, err) || !is_capture(capture, err))
        return -1;

    AUTO_FREE_COMMAND struct agentvm_command *command =
        start(name, exec_request(argv, options, NULL, err), err);
    return command ? collect(command, capture, result, err) : -1;
}

struct agentvm_command *agentvm_spawn(const char *name, const char *const *argv,
                                      const char *const *options,
                                      const struct agentvm_terminal *terminal,
                                      struct agentvm_error *error)
{
    CALL(error, NULL);
    return start(name, exec_request(argv, options, terminal, err), err);
}

struct agentvm_command *agentvm_attach(const char *name, const struct agentvm_terminal *terminal,
                                       struct agentvm_error *error)
{
    CALL(error, NULL);
    json_t *size = terminal_json(terminal, err);

    return size ? start(name, json_pack("{ssso}", "request", "attach", "terminal", size), err)
                : NULL;
}

int agentvm_command_fd(const struct agentvm_command *command, enum agentvm_stream stream)
{
    if (!command || (unsigned)stream > AGENTVM_OUTCOME)
        return -1;
    return stream == AGENTVM_OUTCOME ? command->inner.connection.fd
                                     : command->inner.streams[stream];
}

int agentvm_command_signal(struct agentvm_command *command, int number, struct agentvm_error *error)
{
    CALL(error, -1);
    if (!GIVEN(command))
        return -1;
    if (number < 1 || number >= NSIG)
        return error_code(err, EINVAL, "signal %d", number);
    command_signal(&command->inner, number);
    return 0;
}

int agentvm_command_kill(struct agentvm_command *command, struct agentvm_error *error)
{
    CALL(error, -1);
    if (!GIVEN(command))
        return -1;
    command_kill(&command->inner);
    return 0;
}

int agentvm_command_resize(struct agentvm_command *command, const struct agentvm_terminal *terminal,
                           struct agentvm_error *error)
{
    CALL(error, -1);
    json_auto_t *size = GIVEN(command) ? terminal_json(terminal, err) : NULL;

    if (!size)
        return -1;
    command_resize(&command->inner, terminal->rows, terminal->columns);
    return 0;
}

int agentvm_command_wait(struct agentvm_command *command, int timeout_ms,
                         struct agentvm_result *result, struct agentvm_error *error)
{
    CALL(error, -1);
    AUTO_RESULT struct agentvm_result draft = {0};

    if (!is_clear(result, err) || !GIVEN(command))
        return -1;
    if (!command->outcome)
        command->outcome = command_wait_within(&command->inner, timeout_ms, err);
    return command->outcome ? conclude(command->outcome, &draft, result, err) : -1;
}

int agentvm_command_collect(struct agentvm_command *command, const struct agentvm_capture *capture,
                            struct agentvm_result *result, struct agentvm_error *error)
{
    CALL(error, -1);
    if (!is_clear(result, err) || !GIVEN(command) || !is_capture(capture, err))
        return -1;
    return collect(command, capture, result, err);
}

void agentvm_command_close(struct agentvm_command *command)
{
    CALL(NULL, );
    free_command(&command);
}

/* A tool that fails gives its reason on standard error. */
static int run_file_tool(const char *name, const char *const *argv,
                         const struct agentvm_capture *capture, struct agentvm_result *result,
                         struct error *err)
{
    json_auto_t *request = command_for_tool(argv);

    json_object_set_new(request, "as-user", json_true());

    AUTO_FREE_COMMAND struct agentvm_command *command = start(name, json_incref(request), err);
    if (!command || collect(command, capture, result, err) < 0)
        return -1;
    if (result->reason || (result->status && result->err.size))
        return error_set(err, "%s", result->reason ?: text_trim(result->err.bytes));
    return result->status ? error_set(err, "%s ended with status %d", *argv, result->status) : 0;
}

char *agentvm_read_file(const char *name, const char *path, uint64_t offset, size_t limit,
                        size_t *size, struct agentvm_error *error)
{
    CALL(error, NULL);
    AUTO_RESULT struct agentvm_result result = {0};
    AUTO_FREE char *from = must_format("%" PRIu64, offset);
    AUTO_FREE char *most = must_format("%zu", MIN(limit, (size_t)INT64_MAX));
    struct agentvm_capture capture = {.head = MAX(limit, sizeof(err->text))};

    if (!GIVEN(path) || run_file_tool(name, (const char *[]){"read", path, from, most, NULL},
                                      &capture, &result, err) < 0)
        return NULL;
    result.out.size = MIN(result.out.size, limit);
    result.out.bytes[result.out.size] = '\0';
    if (size)
        *size = result.out.size;
    return TAKE(result.out.bytes);
}

int agentvm_write_file(const char *name, const char *path, const void *bytes, size_t size,
                       struct agentvm_error *error)
{
    CALL(error, -1);
    AUTO_RESULT struct agentvm_result result = {0};
    struct agentvm_capture capture = {bytes, size, .head = sizeof(err->text)};

    if (!GIVEN(path) || (size && !GIVEN(bytes)))
        return -1;
    return run_file_tool(name, (const char *[]){"write", path, NULL}, &capture, &result, err);
}
