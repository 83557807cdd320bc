/*
 * A command is over when its first process has ended and what it had written by then is sent. What
 * it left running may go on writing: that is read and dropped, so the record stays until then.
 */
#include "guest-init/commands.h"

#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "base/fd.h"
#include "guest-init/container.h"
#include "guest-init/namespaces.h"
#include "guest-init/process.h"
#include "proto/json.h"
#include "proto/status.h"

#define REPLAY_SIZE (LINK_WINDOW / 2)
#define TERMINAL_HOLDS (128 * KIB) /* more than a pty buffers */

struct output {
    struct event_watch watch; /* its fd is -1 after the end */
    struct command *command;
    uint32_t credit;
    size_t last_bytes; /* once the process has ended: how many more count as its own */
};

struct command {
    LIST_ENTRY(command) entry;
    struct link *link;
    uint32_t handle; /* 0: none */
    struct process process;
    bool is_in_line; /* its input so far does not end in a newline */
    bool is_terminal, to_log, has_ended, timed_out, is_stopped;
    bool is_unclaimed; /* a terminal that no one has seen end */
    uint16_t status;
    uint64_t job; /* not 0 if its end is to be reported */
    json_t *role; /* as its request named it, or NULL */
    struct event_timer timeout;
    struct link_sink input;
    struct output outputs[2];
    struct buffer replay;
};

static LIST_HEAD(, command) commands = LIST_HEAD_INITIALIZER(commands); /* newest first */

/* The latest jobs to have ended. A link may be dead before init can know, so each new one hears. */
static struct ending {
    uint64_t job;
    uint16_t status;
} endings[64];
static unsigned ending_count;

static void tell_ending(struct link *link, const struct ending *ending)
{
    if (ending->job)
        link_send(link,
                  (struct link_header){LINK_JOB_ENDED, ending->status, 0, sizeof(ending->job)},
                  &ending->job);
}

void commands_tell_endings(struct link *link)
{
    for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
        tell_ending(link, &endings[i]);
}

static void tell(const struct command *command, uint16_t kind, uint16_t detail, const void *payload,
                 size_t length)
{
    link_send(command->link, (struct link_header){kind, detail, command->handle, (uint32_t)length},
              payload);
}

static void tell_failure(struct link *link, uint32_t handle, int status, const char *reason)
{
    link_send(link,
              (struct link_header){LINK_FAILED, (uint16_t)status, handle, (uint32_t)strlen(reason)},
              reason);
}

static bool is_relayed(const struct command *command)
{
    return command->handle && !command->to_log;
}

static void close_output(struct output *output)
{
    events_unwatch(&output->watch);
    fd_close(&output->watch.fd);
    output->last_bytes = 0;
}

static void deliver(struct output *output, const char *bytes, size_t size)
{
    struct command *command = output->command;

    if (command->is_unclaimed) {
        buffer_append(&command->replay, bytes, size);
        buffer_drop(&command->replay,
                    command->replay.length - MIN(command->replay.length, REPLAY_SIZE));
    }
    if (is_relayed(command)) {
        tell(command, LINK_DATA, (uint16_t)(output - command->outputs + 1), bytes, size);
        output->credit -= (uint32_t)size;
    } else if (!command->is_terminal && (!command->has_ended || output->last_bytes) &&
               command->link->out.length < LINK_WINDOW) {
        tell(command, LINK_LOG, 0, bytes, size);
    }
}

/* One read, if the output may be read now. Returns whether it gave anything. */
static bool pump(struct output *output)
{
    static char bytes[LINK_DATA_MAX];
    size_t room = is_relayed(output->command) ? MIN(output->credit, sizeof(bytes)) : sizeof(bytes);

    if (output->watch.fd < 0 || !room)
        return false;

    ssize_t got = read(output->watch.fd, bytes, room);
    if (got > 0)
        deliver(output, bytes, (size_t)got);
    else if (got == 0 || errno != EAGAIN)
        close_output(output);
    output->last_bytes -= got > 0 ? MIN((size_t)got, output->last_bytes) : output->last_bytes;
    return got > 0;
}

static void report_end(struct command *command)
{
    struct error err;
    int failure = process_check_start(&command->process, &err);

    if (command->process.pid == namespaces_first() && container_ran_out_of_memory())
        tell(command, LINK_OUT_OF_MEMORY, 0, NULL, 0);
    if (failure)
        tell_failure(command->link, command->handle, failure, err.text);
    else
        tell(command, LINK_EXITED, command->timed_out ? LINK_TIMED_OUT : command->status, NULL, 0);
    command->handle = 0;
    command->is_unclaimed = false;
}

/* Follows every change to a command. */
static void settle(struct command *command)
{
    struct output *outputs = command->outputs;

    for (int i = 0; i < 2; i++)
        while (outputs[i].last_bytes && pump(&outputs[i]))
            continue;
    if (command->has_ended && command->handle && !outputs[0].last_bytes && !outputs[1].last_bytes)
        report_end(command);
    for (int i = 0; i < 2; i++) {
        bool has_room = !is_relayed(command) || outputs[i].credit;

        if (outputs[i].watch.fd >= 0)
            events_watch(&outputs[i].watch, outputs[i].watch.fd, has_room ? EPOLLIN : 0);
    }
}

/* Frees the commands that nothing is left of. Of the unclaimed ones, the newest stays. */
static void sweep(void)
{
    bool keep_unclaimed = true;

    for (struct command *command = LIST_FIRST(&commands), *next; command; command = next) {
        next = LIST_NEXT(command, entry);
        if (!command->has_ended || command->handle)
            continue;
        if (command->is_unclaimed && keep_unclaimed) {
            keep_unclaimed = false;
            continue;
        }
        command->is_unclaimed = false;
        buffer_free(&command->replay);
        if (command->outputs[0].watch.fd < 0 && command->outputs[1].watch.fd < 0 &&
            process_forget(&command->process)) {
            LIST_REMOVE(command, entry);
            json_decref(command->role);
            free(command);
        }
    }
}

static void output_ready(struct event_watch *watch, unsigned events)
{
    struct output *output = container_of(watch, struct output, watch);

    (void)events;
    pump(output);
    settle(output->command);
}

static void end(struct command *command)
{
    if (!command->has_ended)
        kill(command->process.pid, SIGKILL);
    process_kill_all(&command->process);
}

static void time_is_up(struct event_timer *timer)
{
    struct command *command = container_of(timer, struct command, timeout);

    command->timed_out = true;
    end(command);
}

static void give_handle(struct command *command, uint32_t handle)
{
    command->handle = command->input.handle = handle;
    command->input.taken = 0;
    buffer_free(&command->input.held);
    command->outputs[0].credit = command->outputs[1].credit = LINK_WINDOW;
    if (command->is_stopped && !command->has_ended) /* the client that was to continue it is gone */
        process_signal(&command->process, SIGCONT);
    command->is_stopped = false;
}

static void release(struct command *command, bool keep_running)
{
    give_handle(command, 0);
    if (!command->is_terminal)
        link_sink_close(&command->input);
    if (!keep_running) {
        command->is_unclaimed = false;
        end(command);
    }
    settle(command);
}

static struct command *create(struct link *link, const struct process *process,
                              const json_t *request)
{
    struct command *command = must_alloc(sizeof(*command));

    command->link = command->input.link = link;
    command->process = *process;
    command->is_terminal = command->is_unclaimed = json_object_get(request, "terminal");
    command->to_log = json_get_flag(request, "log");
    command->job = (uint64_t)json_get_number(request, "job");
    command->role = json_incref(json_object_get(request, "role"));
    command->timeout.expired = time_is_up;
    link_sink_open(&command->input, process->streams[0]);
    for (int i = 0; i < 2; i++)
        command->outputs[i] = (struct output){
            .watch = {.ready = output_ready, .fd = process->streams[i + 1]}, .command = command};
    if (json_get_number(request, "timeout"))
        events_start_timer(&command->timeout, (uint64_t)json_get_number(request, "timeout"));
    LIST_INSERT_HEAD(&commands, command, entry);
    return command;
}

/* A running terminal with no client, or else one with a client, or else one that has ended. */
static struct command *choose_terminal(void)
{
    struct command *best = NULL, *command;

    LIST_FOREACH (command, &commands, entry) {
        if (command->is_unclaimed && !command->has_ended && !command->handle)
            return command;
        if (command->is_unclaimed && (!best || (best->has_ended && !command->has_ended)))
            best = command;
    }
    return best;
}

static struct winsize size_in(const struct link_frame *frame)
{
    struct winsize size;

    return link_payload(frame, &size, sizeof(size)) ? size : (struct winsize){0};
}

static void resize(const struct command *command, struct winsize size)
{
    if (size.ws_row)
        ioctl(command->outputs[0].watch.fd, TIOCSWINSZ, &size);
}

static void hand_over(struct command *command, uint32_t handle, struct winsize size)
{
    if (command->handle)
        tell(command, LINK_DETACHED, 0, NULL, 0);
    give_handle(command, handle);
    command->to_log = false;
    for (size_t at = 0; at < command->replay.length; at += LINK_DATA_MAX)
        tell(command, LINK_DATA, STDOUT_FILENO, buffer_bytes(&command->replay) + at,
             MIN(command->replay.length - at, LINK_DATA_MAX));
    command->outputs[0].credit -= (uint32_t)command->replay.length;
    resize(command, size);

    pid_t foreground = tcgetpgrp(command->outputs[0].watch.fd);
    if (foreground > 0) /* even if the size is the same, so that it draws its screen again */
        kill(-foreground, SIGWINCH);
    settle(command);
}

static void attach(struct link *link, const struct link_frame *frame)
{
    struct command *command = choose_terminal();

    if (!command)
        return tell_failure(link, frame->header.handle, STATUS_OUR_FAILURE,
                            "no command with a terminal is running: start one with exec");
    hand_over(command, frame->header.handle, size_in(frame));
}

/* In place of starting a second terminal in one role, the client gets the one that was left. */
static bool rejoin(const json_t *request, uint32_t handle)
{
    const json_t *terminal = json_object_get(request, "terminal");
    struct command *command;

    if (!terminal || !json_get_flag(request, "rejoin"))
        return false;
    LIST_FOREACH (command, &commands, entry) {
        if (command->is_unclaimed && !command->has_ended && !command->handle &&
            json_equal(command->role, json_object_get(request, "role"))) {
            hand_over(command, handle,
                      (struct winsize){.ws_row = (uint16_t)json_get_number(terminal, "rows"),
                                       .ws_col = (uint16_t)json_get_number(terminal, "columns")});
            return true;
        }
    }
    return false;
}

static void start(struct link *link, const struct link_frame *frame)
{
    json_auto_t *request = json_loadb(frame->payload, frame->header.length, 0, NULL);
    uint32_t handle = frame->header.handle;
    struct process process;
    struct error err;

    if (rejoin(request, handle))
        return;
    if (process_start(&process, request, &err) < 0)
        return tell_failure(link, handle, STATUS_CANNOT_RUN, err.text);

    struct command *command = create(link, &process, request);
    give_handle(command, handle);
    if (command->to_log || process.is_contained) {
        int failure = process_check_start(&command->process, &err);

        if (failure) {
            tell_failure(link, handle, failure, err.text);
            return release(command, false);
        }
        tell(command, LINK_STARTED, 0, NULL, 0);
    }
    settle(command);
}

static void end_input(struct command *command)
{
    struct termios modes;

    if (!command->is_terminal)
        return link_sink_end(&command->input);
    /* After part of a line, the first only hands that part over. */
    if (tcgetattr(command->outputs[0].watch.fd, &modes) == 0)
        link_sink_write(&command->input, (cc_t[]){modes.c_cc[VEOF], modes.c_cc[VEOF]},
                        1 + command->is_in_line);
}

static void begin(struct command *command, const struct link_frame *frame)
{
    struct error err;

    if (container_begin(command->link, frame, &err) == 0)
        return;
    tell_failure(command->link, command->handle, STATUS_OUR_FAILURE, err.text);
    release(command, false);
}

static void obey(struct command *command, const struct link_frame *frame)
{
    struct output *output = &command->outputs[frame->header.detail == STDERR_FILENO];
    uint32_t number = 0;

    link_payload(frame, &number, sizeof(number));
    switch (frame->header.kind) {
    case LINK_DATA:
        if (frame->header.length)
            command->is_in_line = frame->payload[frame->header.length - 1] != '\n';
        link_sink_write(&command->input, frame->payload, frame->header.length);
        return;
    case LINK_EOF:
        return end_input(command);
    case LINK_RESIZE:
        return resize(command, size_in(frame));
    case LINK_SIGNAL:
        command->is_stopped = false;
        if (!command->has_ended)
            process_signal(&command->process, (int)number);
        return;
    case LINK_BEGIN:
        return begin(command, frame);
    case LINK_RELEASE:
        return release(command, number);
    case LINK_ACK:
        output->credit += number;
        return settle(command);
    case LINK_CLOSE: /* a pipe's writer now gets SIGPIPE; a terminal is not ended by this */
        if (command->is_terminal && frame->header.detail != STDERR_FILENO)
            command->to_log = true;
        else
            close_output(output);
        return settle(command);
    default:
        return;
    }
}

void commands_receive(struct link *link, const struct link_frame *frame)
{
    struct command *command;

    if (frame->header.kind == LINK_START)
        return start(link, frame);
    if (frame->header.kind == LINK_ATTACH)
        return attach(link, frame);
    LIST_FOREACH (command, &commands, entry)
        if (command->handle == frame->header.handle)
            return obey(command, frame);
}

void commands_reaped(pid_t pid, int wait_status)
{
    struct command *command;

    LIST_FOREACH (command, &commands, entry) {
        if (command->has_ended || command->process.pid != pid)
            continue;
        command->has_ended = true;
        command->status = WIFSIGNALED(wait_status) ? STATUS_SIGNALED + WTERMSIG(wait_status)
                                                   : WEXITSTATUS(wait_status);
        events_stop_timer(&command->timeout);
        link_sink_close(&command->input);
        for (int i = 0; i < 2; i++) {
            struct output *output = &command->outputs[i];
            int held = 0;

            if (output->watch.fd >= 0 && ioctl(output->watch.fd, FIONREAD, &held) == 0)
                output->last_bytes = command->is_terminal ? TERMINAL_HOLDS : (size_t)held;
        }
        settle(command);
        if (command->job) {
            struct ending *ending = &endings[ending_count++ % ARRAY_SIZE(endings)];

            *ending = (struct ending){command->job,
                                      command->timed_out ? LINK_TIMED_OUT : command->status};
            tell_ending(command->link, ending);
        }
    }
    sweep();
}

void commands_stopped(pid_t pid)
{
    struct command *command;

    LIST_FOREACH (command, &commands, entry) {
        if (command->has_ended || command->process.pid != pid || !command->process.is_leader)
            continue;
        command->is_stopped = is_relayed(command);
        if (!command->is_stopped)
            return process_signal(&command->process, SIGCONT);
        while (pump(&command->outputs[0])) /* how it leaves the screen comes before the news */
            continue;
        tell(command, LINK_STOPPED, 0, NULL, 0);
        settle(command);
    }
}

void commands_detach_all(void)
{
    struct command *command;

    LIST_FOREACH (command, &commands, entry)
        release(command, true);
}

void commands_hang_up(void)
{
    const struct command *command;

    LIST_FOREACH (command, &commands, entry)
        if (command->is_terminal && !command->has_ended)
            process_signal(&command->process, SIGHUP);
}

bool commands_have_timeout(void)
{
    const struct command *command;

    LIST_FOREACH (command, &commands, entry)
        if (command->timeout.deadline)
            return true;
    return false;
}
