/*
 * Each stream has a thread that blocks as it likes: the standard streams are shared with other
 * programs, so they cannot be made non-blocking. The main thread has the signals and the outcome.
 */
#include "cli/session.h"

#include <linux/major.h>
#include <poll.h>
#include <pthread.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/limits.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "core/execution.h"

#define CHUNK (64 * KIB)
#define THREAD_STACK_SIZE (4 * CHUNK)
#define DETACH_PREFIX ('\x1f' & ']')
#define DETACH_KEY 'd'
#define SIGNAL_DETACH SIGUSR1
#define BACKGROUND_RETRY_US 200000
#define NULL_MINOR 3 /* of /dev/null */
#define PUT_OFF_MAX 5

struct output {
    pthread_t thread;
    pthread_mutex_t turn; /* held from a read until those bytes are written */
    int from, to;
    int failure; /* an errno */
};

static struct {
    struct execution execution;
    bool has_terminal, can_detach, was_detached;
    bool is_raw;     /* whenever this process is in the foreground */
    bool is_visitor; /* its command line takes none of the sandbox's options */
    struct output outputs[2];
    struct texts put_off; /* notices, until the command has ended */
} session;

static struct terminal our_terminal(void)
{
    struct winsize size = terminal_size();

    return (struct terminal){
        .rows = size.ws_row, .columns = size.ws_col, .job_control = isatty(STDIN_FILENO)};
}

/* A shell's `fg` sends no signal to a job that is running, so this does. */
static void await_foreground(void)
{
    do
        usleep(BACKGROUND_RETRY_US);
    while (tcgetpgrp(STDIN_FILENO) > 0 && !terminal_is_ours());
    if (session.is_raw)
        kill(getpid(), SIGCONT);
}

/* A job in the background gets EIO from its terminal, until it is brought forward. */
static ssize_t read_input(char *bytes)
{
    for (;;) {
        ssize_t got = read(STDIN_FILENO, bytes, CHUNK);

        if (got < 0 && errno == EAGAIN)
            poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, -1);
        else if (got < 0 && errno == EIO && tcgetpgrp(STDIN_FILENO) > 0)
            await_foreground();
        else if (got >= 0 || errno != EINTR)
            return got;
    }
}

/* The prefix is held back until the next key shows its meaning; typed twice, it goes once. */
static bool forward_keys(int to, const char *keys, size_t count)
{
    static bool after_prefix;
    static char out[CHUNK + 1];
    size_t length = 0;
    bool detaches = false;

    for (size_t i = 0; i < count && !detaches; i++) {
        bool is_prefix = keys[i] == DETACH_PREFIX;

        detaches = after_prefix && keys[i] == DETACH_KEY;
        if (after_prefix && !detaches)
            out[length++] = DETACH_PREFIX;
        if (!is_prefix && !detaches)
            out[length++] = keys[i];
        after_prefix = is_prefix && !after_prefix;
    }
    fd_write_all(to, out, length);
    if (detaches)
        kill(getpid(), SIGNAL_DETACH);
    return !detaches;
}

static void *pump_input(void *unused)
{
    int to = session.execution.streams[0];
    static char bytes[CHUNK];
    ssize_t got;

    while ((got = read_input(bytes)) > 0)
        if (session.can_detach && session.is_raw ? !forward_keys(to, bytes, (size_t)got)
                                                 : fd_write_all(to, bytes, (size_t)got) < 0)
            return unused;
    if (session.is_raw) /* a raw terminal's input ends only when it is closed */
        kill(getpid(), SIGHUP);
    else
        shutdown(to, SHUT_WR);
    return unused;
}

static char *buffer_of(const struct output *output)
{
    static char buffers[2][CHUNK]; /* on the stack, each page would be probed, and so faulted in */

    return buffers[output - session.outputs];
}

/* Writes what has come, and returns as recv does. The caller has the output's turn. */
static ssize_t copy_output(struct output *output)
{
    ssize_t got = recv(output->from, buffer_of(output), CHUNK, MSG_DONTWAIT);

    if (got <= 0 || fd_write_all(output->to, buffer_of(output), (size_t)got) == 0)
        return got;
    output->failure = errno;
    return 0;
}

/* When our own reader goes, the command finds its pipe closed, as it would on the host. */
static void *pump_output(void *argument)
{
    struct output *output = argument;

    for (bool is_open = true; is_open;) {
        pthread_mutex_lock(&output->turn);
        ssize_t got = copy_output(output);
        bool is_empty = got < 0 && errno == EAGAIN;
        pthread_mutex_unlock(&output->turn);

        if (is_empty)
            poll(&(struct pollfd){.fd = output->from, .events = POLLIN}, 1, -1);
        is_open = got > 0 || is_empty;
    }
    shutdown(output->from, SHUT_RDWR);
    while (read(output->from, buffer_of(output), CHUNK) >
           0) /* makes room, which wakes the writer */
        continue;
    return NULL;
}

static int start_pumps(struct error *err)
{
    pthread_attr_t attributes;
    pthread_t input;
    int failure = 0;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
    for (int i = 0; i < 2 && !failure; i++) {
        struct output *output = &session.outputs[i];

        *output = (struct output){.turn = PTHREAD_MUTEX_INITIALIZER,
                                  .from = session.execution.streams[i + 1],
                                  .to = i + 1};
        failure = pthread_create(&output->thread, &attributes, pump_output, output);
    }
    if (!failure)
        failure = pthread_create(&input, &attributes, pump_input, NULL);
    if (!failure)
        return 0;
    error_format(err, failure, "cannot start a thread");
    limits_blame(err, false);
    return -1;
}

/* One that we were started to ignore, as by nohup, stays ignored. */
static int catch_signals(void)
{
    static const int caught[] = {SIGINT, SIGTERM, SIGHUP, SIGWINCH, SIGCONT, SIGNAL_DETACH};
    sigset_t signals;

    signal(SIGPIPE, SIG_IGN);
    signal(SIGTTIN, SIG_IGN);
    sigemptyset(&signals);
    for (size_t i = 0; i < ARRAY_SIZE(caught); i++) {
        struct sigaction action;

        sigaction(caught[i], NULL, &action);
        if (action.sa_handler != SIG_IGN || caught[i] != SIGHUP || session.is_raw)
            sigaddset(&signals, caught[i]);
    }
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    return signalfd(-1, &signals, SFD_CLOEXEC);
}

static int take_terminal_if_ours(struct error *err)
{
    return session.is_raw && terminal_is_ours() ? terminal_take(err) : 0;
}

static void tell_size(void)
{
    struct terminal terminal = our_terminal();

    if (session.has_terminal)
        execution_tell(&session.execution, (struct follow_up){.terminal = &terminal});
}

/* Meanwhile the shell has had the terminal, and the news of its size. */
static void come_back(void)
{
    take_terminal_if_ours(&(struct error){0});
    tell_size();
}

/*
 * The command has stopped, as for Ctrl-Z, so this job does too, once the screen is as the command
 * left it. Where no shell could continue the job, the kernel discards the signal.
 */
static void stop_with_command(void)
{
    struct output *screen = &session.outputs[0];
    ssize_t got;
    int left = 0;

    pthread_mutex_lock(&screen->turn);
    ioctl(screen->from, FIONREAD, &left);
    while (left > 0 && (got = copy_output(screen)) > 0)
        left -= (int)got;
    if (terminal_is_ours()) {
        terminal_restore();
        kill(0, SIGTSTP);
    }
    come_back();
    pthread_mutex_unlock(&screen->turn);
    execution_tell(&session.execution, (struct follow_up){.signal = SIGCONT});
}

/* Each of these two returns the outcome, if that was one. */
static const struct reply *take_signal(int signals)
{
    static const struct outcome detached = {.detached = true};
    static const struct reply left = {.outcome = &detached};
    struct signalfd_siginfo info;
    int signal = read(signals, &info, sizeof(info)) < 0 ? SIGWINCH : (int)info.ssi_signo;

    if (session.can_detach && (signal == SIGHUP || signal == SIGNAL_DETACH)) {
        shutdown(session.execution.connection.fd, SHUT_RDWR);
        return &left;
    }
    if (signal == SIGCONT)
        come_back();
    else if (signal == SIGWINCH)
        tell_size();
    else
        execution_tell(&session.execution, (struct follow_up){.signal = (uint64_t)signal});
    return NULL;
}

/* A kept sandbox's terminal may be an agent's screen, and the refusal another command's. */
static void take_notice(struct caller *caller, const struct reply *reply)
{
    if (!session.can_detach || !text_equals(reply->topic, notice_topic_names[NOTICE_GUARD]))
        caller_notice(caller, "%s", reply->notice);
    else if (session.put_off.count < PUT_OFF_MAX && !texts_have(session.put_off, reply->notice))
        APPEND(caller->pool, &session.put_off, pool_format(caller->pool, "%s", reply->notice));
}

static const struct reply *take_message(struct caller *caller)
{
    const struct reply *reply = execution_next(&session.execution, caller->pool);

    if (reply->notice)
        take_notice(caller, reply);
    else if (reply->stopped)
        stop_with_command();
    else
        return reply;
    return NULL;
}

static const struct reply *await_outcome(struct caller *caller, int signals)
{
    const struct connection *connection = &session.execution.connection;
    const struct reply *end = NULL;

    while (!end) {
        struct pollfd fds[] = {{.fd = connection->fd, .events = POLLIN},
                               {.fd = signals, .events = POLLIN}};

        if (connection_has_message(connection))
            end = take_message(caller);
        else if (poll(fds, ARRAY_SIZE(fds), -1) > 0)
            end = fds[0].revents ? take_message(caller) : take_signal(signals);
    }
    return end;
}

/* Signals act as usual again, so that a reader that is stuck cannot hold this process. */
static int finish_output(struct error *err)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
    for (int i = 0; i < 2; i++)
        pthread_join(session.outputs[i].thread, NULL);
    terminal_restore();

    int failure = session.outputs[0].failure;
    if (failure && failure != EPIPE && !session.is_raw)
        return error_code(err, failure, "cannot write to standard output");
    return 0;
}

static int report(const struct reply *end, const char *sandbox)
{
    session.was_detached = end->outcome->detached;
    if (end->error)
        log_line("%s", end->error);
    else if (end->outcome->timed_out)
        log_line("the command ran out of time");
    else if (session.was_detached && session.is_raw)
        log_line("detached: `agentvm-kvm attach %s` returns", sandbox);
    return (int)end->outcome->status;
}

bool session_was_detached(void)
{
    return session.was_detached;
}

static int join(struct caller *caller, const char *sandbox, bool is_kept, enum request_kind kind,
                const struct command *command, struct error *err)
{
    session.has_terminal = command->terminal && !command->detach;
    session.is_raw = session.has_terminal && isatty(STDIN_FILENO);
    session.can_detach = session.has_terminal && is_kept;

    AUTO_CLOSE int signals = command->detach ? -1 : catch_signals();
    if (execution_start(caller, &session.execution, sandbox, kind, command, err) < 0)
        return -1;
    if (command->detach)
        return report(await_outcome(caller, -1), sandbox);
    if (take_terminal_if_ours(err) < 0 || start_pumps(err) < 0) {
        terminal_restore();
        return -1;
    }

    const struct reply *end = await_outcome(caller, signals);
    if (finish_output(err) < 0)
        return -1;
    FOR_EACH (notice, session.put_off)
        caller_notice(caller, "%s", notice);
    cli_hint_at_denials(caller, end->outcome->denials, !session.is_visitor,
                        is_kept || session.is_visitor ? sandbox : NULL);
    return report(end, sandbox);
}

static bool input_is_null(void)
{
    struct stat input;

    return fstat(STDIN_FILENO, &input) == 0 && S_ISCHR(input.st_mode) &&
           input.st_rdev == makedev(MEM_MAJOR, NULL_MINOR);
}

int session_run(struct caller *caller, const char *sandbox, bool is_kept, struct command command,
                const struct options *options, struct error *err)
{
    struct terminal terminal;

    if (options->tty || (!options->no_tty && !command.detach && terminal_is_used())) {
        terminal = our_terminal();
        terminal.eof = !isatty(STDIN_FILENO);
        terminal.errors_apart = !command.detach && isatty(STDOUT_FILENO) && !isatty(STDERR_FILENO);
        command.terminal = &terminal;
    }

    command.no_input = input_is_null();

    struct texts variables = terminal_variables(caller->pool);
    FOR_EACH (variable, variables) {
        const char *name = pool_format(caller->pool, "%.*s", (int)strcspn(variable, "="), variable);

        if (!texts_value(options->spec.env, name, '='))
            APPEND(caller->pool, &command.env, variable);
    }
    return join(caller, sandbox, is_kept, REQUEST_EXEC, &command, err);
}

int session_exec(struct caller *caller, const char *sandbox, bool is_kept, struct command command,
                 const struct options *options, struct error *err)
{
    session.is_visitor = true;
    return session_run(caller, sandbox, is_kept, command, options, err);
}

int session_attach(struct caller *caller, const char *sandbox, bool is_kept, struct error *err)
{
    struct terminal terminal = our_terminal();

    session.is_visitor = true;
    return join(caller, sandbox, is_kept, REQUEST_ATTACH, &(struct command){.terminal = &terminal},
                err);
}
