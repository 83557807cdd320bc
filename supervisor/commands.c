#include "supervisor/commands.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include "proto/status.h"
#include "supervisor/command_plan.h"
#include "supervisor/container.h"
#include "supervisor/sandbox.h"

#define TIMEOUT_GRACE_MS 2000 /* init keeps the time; this is for a guest that does not */
#define TIMEOUT_MAX_MS (UINT64_C(1) << 40)

struct handle {
    struct sandbox *sandbox;
    uint32_t number;
    struct client *client; /* or a waiter */
    struct client_session session;
    struct command_waiter *waiter;
    bool outlives_client, passes_eof, hears_of_stops, is_stopped;
    bool awaits_start, ran_out_of_memory; /* in a container */
    struct job_entry job;                 /* its id is 0 unless it detaches */

    struct event_watch input; /* its fd is -1 when there is no more */
    uint32_t credit;
    uint64_t earlier_denials;
    uint64_t output_left;
    struct output {
        struct link_sink sink;
        struct handle *handle;
    } outputs[2];
    struct event_timer overdue;

    /* Held until the outputs are drained. */
    bool has_ended;
    struct outcome outcome;
    struct error failure; /* its text may be empty */
};

void commands_tell(struct sandbox *sandbox, const struct reply *reply)
{
    for (unsigned i = 0; i < LINK_COMMANDS_MAX; i++)
        if (sandbox->commands.slots[i] && sandbox->commands.slots[i]->client)
            client_send(sandbox->commands.slots[i]->client, reply);
}

static void tell(const struct handle *handle, uint16_t kind, const void *payload, size_t length)
{
    link_send(&handle->sandbox->guest.link,
              (struct link_header){kind, 0, handle->number, (uint32_t)length}, payload);
}

static void release(const struct handle *handle, uint32_t keep_running)
{
    tell(handle, LINK_RELEASE, &keep_running, sizeof(keep_running));
}

static void close_input(struct handle *handle)
{
    events_unwatch(&handle->input);
    fd_close(&handle->input.fd);
}

static void vacate(struct handle *handle)
{
    handle->sandbox->commands.slots[handle->number % LINK_COMMANDS_MAX] = NULL;
    handle->sandbox->commands.count--;
    close_input(handle);
    link_sink_close(&handle->outputs[0].sink);
    link_sink_close(&handle->outputs[1].sink);
    events_stop_timer(&handle->overdue);
}

static void report_if_drained(struct handle *handle)
{
    if (handle->outputs[0].sink.is_open || handle->outputs[1].sink.is_open)
        return;

    AUTO_POOL struct pool pool = {0};
    struct reply reply =
        *handle->failure.text ? reply_of_error(&pool, &handle->failure) : (struct reply){0};
    handle->outcome.denials =
        denials_list(network_denials(handle->sandbox->network), &pool, handle->earlier_denials);
    reply.outcome = &handle->outcome;
    vacate(handle);
    if (handle->client)
        client_finish(handle->client, &reply);
    else
        handle->waiter->ended(handle->waiter, &reply);
    free(handle);
}

static void output_drained(struct link_sink *sink)
{
    report_if_drained(container_of(sink, struct output, sink)->handle);
}

static void conclude(struct handle *handle, struct outcome outcome)
{
    handle->has_ended = true;
    handle->outcome = outcome;
    close_input(handle);
    events_stop_timer(&handle->overdue);
    link_sink_end(&handle->outputs[0].sink);
    link_sink_end(&handle->outputs[1].sink);
    report_if_drained(handle);
}

static void cut_off(struct handle *handle, struct outcome outcome)
{
    release(handle, false);
    conclude(handle, outcome);
}

static void overdue(struct event_timer *timer)
{
    cut_off(container_of(timer, struct handle, overdue),
            (struct outcome){STATUS_TIMED_OUT, .timed_out = true});
}

static void watch_input(struct handle *handle)
{
    if (handle->input.fd >= 0)
        events_watch(&handle->input, handle->input.fd, handle->credit ? EPOLLIN : 0);
}

static void input_ready(struct event_watch *watch, unsigned events)
{
    struct handle *handle = container_of(watch, struct handle, input);
    struct link_header header = {LINK_DATA, 0, handle->number, MIN(handle->credit, LINK_DATA_MAX)};
    ssize_t got = link_send_from(&handle->sandbox->guest.link, header, watch->fd);

    (void)events;
    if (got > 0) {
        handle->credit -= (uint32_t)got;
        watch_input(handle);
    } else if (got == 0 || errno != EAGAIN) {
        close_input(handle);
        if (handle->passes_eof)
            tell(handle, LINK_EOF, NULL, 0);
    }
}

unsigned commands_exit_status(uint16_t detail)
{
    return detail == LINK_TIMED_OUT ? STATUS_TIMED_OUT : MIN(detail, UINT8_MAX);
}

/* A client is told once for each signal of its own, so a guest cannot fill its queue. */
static void pass_on_stop(struct handle *handle)
{
    if (!handle->hears_of_stops)
        tell(handle, LINK_SIGNAL, &(uint32_t){SIGCONT}, sizeof(uint32_t));
    else if (!handle->is_stopped)
        client_send(handle->client, &(struct reply){.stopped = true});
    handle->is_stopped = true;
}

/* Returns false if init has broken the protocol. */
static bool obey(struct handle *handle, const struct link_frame *frame)
{
    const struct link_header *header = &frame->header;
    uint32_t taken;

    switch (header->kind) {
    case LINK_DATA:
        if (!__builtin_sub_overflow(handle->output_left, header->length, &handle->output_left))
            return link_sink_write(&handle->outputs[header->detail == STDERR_FILENO].sink,
                                   frame->payload, header->length);
        error_set(&handle->failure,
                  "the guest sends more than its disk, memory and image could hold");
        cut_off(handle, (struct outcome){.status = STATUS_OUR_FAILURE});
        return true;
    case LINK_ACK:
        if (!link_payload(frame, &taken, sizeof(taken)))
            return false;
        handle->credit += MIN(taken, LINK_WINDOW - handle->credit);
        watch_input(handle);
        return true;
    case LINK_CLOSE:
        close_input(handle);
        return true;
    case LINK_OUT_OF_MEMORY:
        handle->ran_out_of_memory = true;
        return true;
    case LINK_STARTED:
        if (handle->awaits_start)
            client_send(handle->client, &(struct reply){.started = true});
        handle->awaits_start = false;
        if (handle->job.job.id) {
            jobs_add(handle->sandbox, &handle->job);
            release(handle, true);
            conclude(handle, (struct outcome){.detached = true});
        }
        return true;
    case LINK_STOPPED:
        pass_on_stop(handle);
        return true;
    case LINK_DETACHED:
        conclude(handle, (struct outcome){.detached = true});
        return true;
    case LINK_EXITED:
        conclude(handle, (struct outcome){commands_exit_status(header->detail),
                                          .timed_out = header->detail == LINK_TIMED_OUT,
                                          .out_of_memory = handle->ran_out_of_memory});
        return true;
    case LINK_FAILED:
        error_set(&handle->failure, "%.*s", (int)header->length, frame->payload);
        conclude(handle, (struct outcome){.status = MAX(STATUS_OUR_FAILURE,
                                                        MIN(header->detail, STATUS_NOT_FOUND))});
        return true;
    default:
        return false;
    }
}

void commands_receive(struct sandbox *sandbox, const struct link_frame *frame)
{
    struct handle *handle = sandbox->commands.slots[frame->header.handle % LINK_COMMANDS_MAX];

    if (!handle || handle->number != frame->header.handle || handle->has_ended ||
        obey(handle, frame))
        return;
    error_set(&handle->failure, "the guest's init broke its protocol");
    cut_off(handle, (struct outcome){.status = STATUS_OUR_FAILURE});
}

static struct winsize window_of(const struct terminal *terminal)
{
    return (struct winsize){.ws_row = (uint16_t)terminal->rows,
                            .ws_col = (uint16_t)terminal->columns};
}

/* The status that the follow-up gives a command which cannot act on it, or 0. */
static unsigned status_if_unheard(const struct follow_up *follow_up)
{
    uint64_t signal = follow_up->kill ? SIGKILL : follow_up->signal;
    bool ends = signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGKILL;

    return ends ? STATUS_SIGNALED + (unsigned)signal : 0;
}

void commands_interrupt_waiting(struct client *client, const struct follow_up *follow_up)
{
    struct outcome outcome = {.status = status_if_unheard(follow_up)};

    if (outcome.status)
        client_finish(client, &(struct reply){.outcome = &outcome});
}

static void client_spoke(struct client_session *session, const struct follow_up *follow_up)
{
    struct handle *handle = container_of(session, struct handle, session);
    bool is_frozen = handle->sandbox->state == SANDBOX_PAUSED;
    uint32_t signal = (uint32_t)follow_up->signal;

    if (follow_up->terminal) {
        struct winsize window = window_of(follow_up->terminal);

        tell(handle, LINK_RESIZE, &window, sizeof(window));
    }
    if (follow_up->begin && handle->sandbox->first_spec->container) {
        AUTO_POOL struct pool pool = {0};
        const char *network = container_describe_network(handle->sandbox, &pool);

        tell(handle, LINK_BEGIN, network, strlen(network));
    }
    if (signal) {
        tell(handle, LINK_SIGNAL, &signal, sizeof(signal));
        handle->is_stopped = false;
    }
    if (handle->has_ended || !status_if_unheard(follow_up) || (!follow_up->kill && !is_frozen))
        return;
    release(handle, handle->outlives_client && !follow_up->kill);
    conclude(handle, (struct outcome){.status = status_if_unheard(follow_up)});
}

static void client_left(struct client_session *session)
{
    struct handle *handle = container_of(session, struct handle, session);

    if (!handle->has_ended)
        release(handle, handle->outlives_client);
    vacate(handle);
    free(handle);
}

static struct handle *create(struct sandbox *sandbox, struct error *err)
{
    struct commands *commands = &sandbox->commands;
    unsigned slot = 0;

    if (commands->count == LINK_COMMANDS_MAX)
        return AS_NULL(
            error_set(err, "a sandbox runs at most %d commands at once", LINK_COMMANDS_MAX));
    while (commands->slots[slot])
        slot++;
    commands->serial = commands->serial % (UINT32_MAX / LINK_COMMANDS_MAX) + 1;
    commands->count++;

    struct handle *handle = commands->slots[slot] = must_alloc(sizeof(*handle));
    *handle = (struct handle){
        .sandbox = sandbox,
        .number = commands->serial * LINK_COMMANDS_MAX + slot,
        .session = {client_spoke, client_left},
        .input = {.ready = input_ready, .fd = -1},
        .credit = LINK_WINDOW,
        .earlier_denials = network_denials(sandbox->network)->total,
        .output_left = UINT64_MAX,
        .overdue.expired = overdue,
    };
    return handle;
}

static void take_streams(struct handle *handle, int fds[3])
{
    for (int i = 0; i < 3; i++)
        fcntl(fds[i], F_SETFL, O_NONBLOCK);
    handle->input.fd = fd_take(&fds[0]);
    watch_input(handle);
    for (uint16_t i = 0; i < 2; i++) {
        handle->outputs[i] = (struct output){{.link = &handle->sandbox->guest.link,
                                              .handle = handle->number,
                                              .stream = i + 1,
                                              .drained = output_drained},
                                             handle};
        link_sink_open(&handle->outputs[i].sink, fd_take(&fds[i + 1]));
    }
}

static struct handle *create_for_client(struct call *call, struct error *err)
{
    struct sandbox *sandbox = call->sandbox;
    const struct command *command = call->request.command;
    struct stat image = {0};

    if (call->fds->count != (command->detach ? 0 : 3))
        return AS_NULL(error_usage(
            err, "a command comes with three sockets or pipes, or if detached with none"));

    struct handle *handle = create(sandbox, err);
    if (!handle)
        return NULL;
    handle->client = call->client;
    handle->awaits_start = command->privileges;
    handle->outlives_client = command->detach || (command->terminal && sandbox->kept);
    handle->passes_eof = !command->terminal || command->terminal->eof;
    handle->hears_of_stops =
        command->terminal && command->terminal->job_control && !command->detach;
    /* What a tool of init's prints goes into the host's files, with nobody watching. */
    if (command->tool) {
        fstat(sandbox->image.fd, &image);
        handle->output_left = (uint64_t)image.st_size + sandbox->spec->disk + sandbox->spec->memory;
    }
    client_hold(call->client, &handle->session);
    if (!command->detach)
        take_streams(handle, call->fds->fds);
    return handle;
}

static void start(struct handle *handle, const struct command *command)
{
    AUTO_POOL struct pool pool = {0};
    bool to_log = handle->input.fd < 0;

    /* Which of several commands has changed a file cannot be told. */
    if (handle->sandbox->commands.count == 1 && !(command->tool && handle->waiter))
        shares_begin_run(handle->sandbox->shares,
                         command->label ? TEXTS(command->label) : command->argv);
    if (command->detach)
        handle->job = jobs_draft(handle->sandbox, command->argv, !handle->client);

    const char *plan = command_plan(handle->sandbox, command, to_log, handle->job.job.id, &pool);
    tell(handle, LINK_START, plan, strlen(plan));
    if (to_log && !command->terminal)
        tell(handle, LINK_EOF, NULL, 0);
    if (command->timeout)
        events_start_timer(&handle->overdue, command->timeout + TIMEOUT_GRACE_MS);
}

enum call_outcome commands_exec(struct call *call, struct error *err)
{
    if (call->request.command->timeout > TIMEOUT_MAX_MS)
        return error_usage(err, "the command's timeout is too long: it is in milliseconds");
    if ((call->request.command->privileges || call->request.command->first) &&
        (!call->sandbox->first_spec->container || !call->request.command->argv.count))
        return error_usage(err, "only agentvm-oci asks for a container's process");
    if (call->request.command->shell &&
        (call->request.command->argv.count != 1 || call->request.command->entrypoint))
        return error_usage(err, "a command for a shell is one script, with no entrypoint");
    if (shares_check_unmoved(call->sandbox->shares, err) < 0)
        return error_wrap(err, "stop the sandbox %s first", call->sandbox->name);

    struct handle *handle = create_for_client(call, err);
    if (!handle)
        return CALL_FAILED;
    start(handle, call->request.command);
    return CALL_HELD;
}

enum call_outcome commands_attach(struct call *call, struct error *err)
{
    const struct command *command = call->request.command;

    if (!call->sandbox->kept || !command->terminal)
        return error_usage(err, "only a terminal in a kept sandbox can be attached to: try exec");

    struct winsize window = window_of(command->terminal);
    struct handle *handle = create_for_client(call, err);
    if (!handle)
        return CALL_FAILED;
    tell(handle, LINK_ATTACH, &window, sizeof(window));
    return CALL_HELD;
}

int commands_run(struct sandbox *sandbox, const struct command *command,
                 struct command_waiter *waiter, struct error *err)
{
    struct handle *handle = create(sandbox, err);

    if (!handle)
        return -1;
    handle->waiter = waiter;
    start(handle, command);
    return 0;
}
