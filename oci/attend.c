/* The streams may be files, or shared with others, so each has a thread that blocks as it likes. */
#include "oci/attend.h"

#include <poll.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/log.h"
#include "proto/status.h"

#define CHUNK (64 * KIB)
#define THREAD_STACK_SIZE (2 * CHUNK)

struct pump {
    pthread_t thread;
    int from, to, socket;
    int failure; /* an errno */
    char bytes[CHUNK];
};
static struct pump pumps[3];

void attend_block_signals(void)
{
    sigset_t all;

    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
}

static ssize_t read_some(int fd, char *bytes)
{
    ssize_t got;

    while ((got = read(fd, bytes, CHUNK)) < 0 && errno == EAGAIN)
        poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1);
    return got;
}

/* When either end goes, the other finds its stream closed. */
static void *run_pump(void *argument)
{
    struct pump *pump = argument;

    for (ssize_t got; !pump->failure && (got = read_some(pump->from, pump->bytes)) > 0;)
        pump->failure = fd_write_all(pump->to, pump->bytes, (size_t)got) < 0 ? errno : 0;
    shutdown(pump->socket, SHUT_RDWR);
    while (pump->from == pump->socket && read_some(pump->from, pump->bytes) > 0)
        continue; /* makes room, which wakes the writer */
    return NULL;
}

static int start_pumps(const struct execution *execution, struct error *err)
{
    pthread_attr_t attributes;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        struct pump *pump = &pumps[fd];

        pump->socket = execution->streams[fd];
        pump->from = fd == STDIN_FILENO ? fd : pump->socket;
        pump->to = fd == STDIN_FILENO ? pump->socket : fd;

        int failure = pthread_create(&pump->thread, &attributes, run_pump, pump);
        if (failure)
            return error_code(err, failure, "cannot start a thread");
    }
    return 0;
}

static const struct reply *take_reply(struct attendance *attendance)
{
    const struct reply *reply = execution_next(&attendance->execution, attendance->caller->pool);

    if (reply->notice)
        caller_warn(attendance->caller, "%s", reply->notice);
    return reply;
}

static bool outputs_are_one(void)
{
    struct stat out, errors;

    return fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &errors) == 0 &&
           out.st_dev == errors.st_dev && out.st_ino == errors.st_ino;
}

int attend_start(struct attendance *attendance, const char *sandbox, const struct command *command,
                 struct error *err)
{
    struct command whole = *command;
    const struct reply *reply;

    whole.one_output = !command->terminal && outputs_are_one();
    attendance->has_terminal = command->terminal;
    if (execution_start(attendance->caller, &attendance->execution, sandbox, REQUEST_EXEC, &whole,
                        err) < 0)
        return -1;
    while ((reply = take_reply(attendance))->notice)
        continue;
    if (reply->started)
        return start_pumps(&attendance->execution, err);
    return reply->error ? reply_to_error(reply, err)
                        : error_set(err, "the process ended before it had started");
}

static void tell_size(struct attendance *attendance)
{
    struct winsize size;

    if (attendance->has_terminal && ioctl(STDIN_FILENO, TIOCGWINSZ, &size) == 0)
        execution_tell(&attendance->execution,
                       (struct follow_up){.terminal = &(struct terminal){.rows = size.ws_row,
                                                                         .columns = size.ws_col}});
}

/* Until it has begun, a first process takes only KILL: CONT is what it waits for. */
static void take_signal(struct attendance *attendance, int signals, bool has_begun)
{
    struct signalfd_siginfo info;

    if (read(signals, &info, sizeof(info)) < 0 || info.ssi_pid == (uint32_t)getpid() ||
        (info.ssi_signo == SIGCHLD && info.ssi_code > 0))
        return;
    if (info.ssi_signo == SIGWINCH && info.ssi_code == SI_KERNEL)
        return tell_size(attendance);

    bool is_order = (int)info.ssi_signo == ATTEND_ORDER && info.ssi_code == SI_QUEUE;
    uint64_t signal = is_order ? (uint64_t)info.ssi_int : info.ssi_signo;
    if (has_begun || (signal & UINT8_MAX) == SIGKILL)
        execution_tell(&attendance->execution, (struct follow_up){.signal = signal});
}

/* False once it has been killed. */
static bool hear_stub(struct attendance *attendance)
{
    unsigned char signal;

    if (read(attendance->stub, &signal, 1) != 1)
        return false;
    execution_tell(&attendance->execution, (struct follow_up){.signal = signal, .begin = !signal});
    return true;
}

/* Output that a full disk has lost must not pass for a success. A reader may leave, though. */
static struct outcome finish(const struct attendance *attendance, const struct reply *reply)
{
    struct outcome outcome = *reply->outcome;

    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        pthread_join(pumps[fd].thread, NULL);
        if (!pumps[fd].failure || pumps[fd].failure == EPIPE || pumps[fd].failure == ECONNRESET ||
            attendance->has_terminal)
            continue;
        log_line("cannot write the output: %s", strerror(pumps[fd].failure));
        outcome.status = outcome.status ?: STATUS_OUR_FAILURE;
    }
    if (reply->error)
        log_line("%s", reply->error);
    return outcome;
}

struct outcome attend(struct attendance *attendance)
{
    const struct connection *connection = &attendance->execution.connection;
    const struct reply *reply = &(struct reply){0};
    bool has_begun = attendance->stub < 0;
    sigset_t all;

    sigfillset(&all);

    AUTO_CLOSE int signals = signalfd(-1, &all, SFD_CLOEXEC);
    while (!reply->outcome) {
        struct pollfd fds[] = {
            {connection->fd, POLLIN, 0}, {attendance->stub, POLLIN, 0}, {signals, POLLIN, 0}};

        if (connection_has_message(connection) || poll(fds, ARRAY_SIZE(fds), -1) < 0 ||
            fds[0].revents)
            reply = take_reply(attendance);
        else if (!fds[1].revents)
            take_signal(attendance, signals, has_begun);
        else if (!(has_begun = hear_stub(attendance)))
            return (struct outcome){.status = STATUS_SIGNALED + SIGKILL};
    }
    return finish(attendance, reply);
}
