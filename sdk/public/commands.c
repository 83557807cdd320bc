/* agentvm.h: commands. */
#include <sys/socket.h>

#include "core/capture.h"
#include "sdk/public/call.h"

#define DEFAULT_TERM "TERM=xterm"
/* The options that the command line does not have. */
#define SHELL_OPTION "shell"
#define NO_INPUT_OPTION "no-input"

struct agentvm_command {
    struct execution execution;
    struct pool pool;
    const struct reply *end; /* once it has come */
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

/* Moves the outputs of `capture`, which may be NULL, to `result`. */
static int conclude(const struct reply *end, struct capture *capture, struct agentvm_result *result,
                    struct error *err)
{
    if (!end || execution_check(end, err) < 0)
        return -1;

    const struct outcome *outcome = end->outcome;
    AUTO_FREE char *reason = call_text(end->error);
    char *denials =
        outcome->denials.count ? call_json_list(&denial_shape, &outcome->denials) : NULL;
    *result = (struct agentvm_result){(int)outcome->status, outcome->timed_out, TAKE(reason),
                                      .denials = denials};
    for (int i = 0; capture && i < 2; i++) {
        struct captured *output = &capture->outputs[i];

        *(i ? &result->err : &result->out) =
            (struct agentvm_output){TAKE(output->bytes), output->size, output->omitted};
    }
    return 0;
}

static int collect(struct agentvm_command *command, const struct agentvm_capture *wanted,
                   struct agentvm_result *result, struct error *err)
{
    AUTO_CAPTURE struct capture capture = {.head = AGENTVM_OUTPUT_MAX};

    if (wanted)
        capture = (struct capture){wanted->input, wanted->input_size, .head = wanted->head,
                                   .tail = wanted->tail};
    if (command->end)
        return error_usage(err, "the command has already been waited for");
    command->end = capture_run(&capture, &command->execution, &command->pool, err);
    return conclude(command->end, &capture, result, err);
}

static bool is_capture(const struct agentvm_capture *capture, struct error *err)
{
    return !capture || !capture->input_size || GIVEN(capture->input);
}

static void free_command(struct agentvm_command **command)
{
    if (!*command)
        return;
    shutdown((*command)->execution.connection.fd,
             SHUT_RDWR); /* a forked child may have it open too */
    execution_close(&(*command)->execution);
    pool_free(&(*command)->pool);
    free(*command);
}
#define AUTO_FREE_COMMAND __attribute__((cleanup(free_command)))

/* `what` is NULL after a failure. */
static struct agentvm_command *start(struct caller *caller, const char *name,
                                     enum request_kind kind, const struct command *what,
                                     struct error *err)
{
    if (!what || !call_is_name(name, err))
        return NULL;

    AUTO_FREE_COMMAND struct agentvm_command *command = must_alloc(sizeof(*command));
    return execution_start(caller, &command->execution, name, kind, what, err) < 0 ? NULL
                                                                                   : TAKE(command);
}

static const struct terminal *
terminal_of(struct pool *pool, const struct agentvm_terminal *terminal, struct error *err)
{
    if (!GIVEN(terminal))
        return NULL;
    if (!terminal->rows || !terminal->columns)
        return AS_NULL(error_usage(err, "a terminal of %u by %u is too small", terminal->rows,
                                   terminal->columns));
    return POOL_COPY(pool, (struct terminal){.rows = terminal->rows, .columns = terminal->columns});
}

static struct command *describe(struct caller *caller, const char *const *argv,
                                const char *const *strings, const struct agentvm_terminal *terminal,
                                struct error *err)
{
    struct texts given = texts_of(strings);
    const char **shared = pool_alloc(caller->pool, (given.count + 1) * sizeof(*shared));
    size_t count = 0;

    FOR_EACH (string, given)
        if (!texts_have(TEXTS(SHELL_OPTION, NO_INPUT_OPTION), string))
            shared[count++] = string;

    const struct options *options =
        GIVEN(argv) ? call_options(caller, shared, OPTION_COMMAND, "entrypoint", err) : NULL;
    if (!options)
        return NULL;
    if (OPTION_GIVEN(options, tty) || OPTION_GIVEN(options, no_tty))
        return AS_NULL(error_usage(
            err, "the argument `terminal` of agentvm_spawn chooses a pty, not an option"));

    struct command command = command_of(options, texts_of(argv));
    command.shell = texts_have(given, SHELL_OPTION);
    command.no_input = texts_have(given, NO_INPUT_OPTION);
    if (terminal && !(command.terminal = terminal_of(caller->pool, terminal, err)))
        return NULL;
    if (terminal)
        command.env = texts_concat(caller->pool, TEXTS(DEFAULT_TERM), command.env);
    return POOL_COPY(caller->pool, command);
}

int agentvm_exec(const char *name, const char *const *argv, const char *const *options,
                 const struct agentvm_capture *capture, struct agentvm_result *result,
                 struct agentvm_error *error)
{
    CALL(error, -1);
    if (!is_clear(result, err) || !is_capture(capture, err))
        return -1;

    struct command *what = describe(caller, argv, options, NULL, err);
    if (what && (!capture || !capture->input_size))
        what->no_input = true;

    AUTO_FREE_COMMAND struct agentvm_command *command =
        start(caller, name, REQUEST_EXEC, what, err);
    return command ? collect(command, capture, result, err) : -1;
}

struct agentvm_command *agentvm_spawn(const char *name, const char *const *argv,
                                      const char *const *options,
                                      const struct agentvm_terminal *terminal,
                                      struct agentvm_error *error)
{
    CALL(error, NULL);
    return start(caller, name, REQUEST_EXEC, describe(caller, argv, options, terminal, err), err);
}

struct agentvm_command *agentvm_attach(const char *name, const struct agentvm_terminal *terminal,
                                       struct agentvm_error *error)
{
    CALL(error, NULL);
    const struct command command = {.terminal = terminal_of(caller->pool, terminal, err)};

    return command.terminal ? start(caller, name, REQUEST_ATTACH, &command, err) : NULL;
}

struct agentvm_command *agentvm_watch_files(const char *name, const char *path,
                                            struct agentvm_error *error)
{
    CALL(error, NULL);
    const struct command command = {TEXTS("watch", path), .tool = true, .as_user = true};

    return GIVEN(path) ? start(caller, name, REQUEST_EXEC, &command, err) : NULL;
}

int agentvm_command_fd(const struct agentvm_command *command, enum agentvm_stream stream)
{
    if (!command || (unsigned)stream > AGENTVM_OUTCOME)
        return -1;
    return stream == AGENTVM_OUTCOME ? command->execution.connection.fd
                                     : command->execution.streams[stream];
}

int agentvm_command_signal(struct agentvm_command *command, int number, struct agentvm_error *error)
{
    CALL(error, -1);
    if (!GIVEN(command))
        return -1;
    if (number < 1 || number >= NSIG)
        return error_usage(err, "there is no signal %d", number);
    execution_tell(&command->execution, (struct follow_up){.signal = (uint64_t)number});
    return 0;
}

int agentvm_command_kill(struct agentvm_command *command, struct agentvm_error *error)
{
    CALL(error, -1);
    if (!GIVEN(command))
        return -1;
    execution_tell(&command->execution, (struct follow_up){.kill = true});
    return 0;
}

int agentvm_command_resize(struct agentvm_command *command, const struct agentvm_terminal *terminal,
                           struct agentvm_error *error)
{
    CALL(error, -1);
    const struct terminal *size = GIVEN(command) ? terminal_of(caller->pool, terminal, err) : NULL;

    if (!size)
        return -1;
    execution_tell(&command->execution, (struct follow_up){.terminal = size});
    return 0;
}

int agentvm_command_wait(struct agentvm_command *command, int timeout_ms,
                         struct agentvm_result *result, struct agentvm_error *error)
{
    CALL(error, -1);
    if (!is_clear(result, err) || !GIVEN(command))
        return -1;
    if (!command->end)
        command->end = execution_wait(&command->execution, timeout_ms, &command->pool, err);
    return conclude(command->end, NULL, result, err);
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
