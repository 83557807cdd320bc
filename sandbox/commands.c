#include "sandbox/commands.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/status.h"
#include "sandbox/command_plan.h"
#include "sandbox/guest.h"
#include "sandbox/net/denials.h"
#include "sandbox/sandbox.h"

#define TIMEOUT_GRACE_MS 2000 /* init keeps the time; this is for a guest that does not */

struct command {
    uint32_t handle;
    struct client *client; /* or a waiter */
    struct client_session session;
    struct command_waiter *waiter;
    bool outlives_client, detaches, passes_eof;

    struct event_watch input; /* its fd is -1 when there is no more */
    uint32_t credit;
    uint64_t earlier_denials;
    uint64_t output_left;
    struct link_sink outputs[2];
    struct event_timer overdue;
    json_t *outcome; /* held until the outputs are drained */
};

/* A handle is a slot, and above that a serial number, so that a late frame finds nothing. */
static struct command *commands[LINK_COMMANDS_MAX];
static unsigned command_count;

unsigned commands_count(void)
{
    return command_count;
}

void commands_notify(const char *text)
{
    for (unsigned i = 0; i < LINK_COMMANDS_MAX; i++)
        if (commands[i] && commands[i]->client)
            client_send(commands[i]->client, json_pack("{ss}", "notice", text));
}

static void tell(const struct command *command, uint16_t kind, const void *payload, size_t length)
{
    link_send(guest_link(), (struct link_header){kind, 0, command->handle, (uint32_t)length},
              payload);
}

static void release(const struct command *command, uint32_t keep_running)
{
    tell(command, LINK_RELEASE, &keep_running, sizeof(keep_running));
}

static void close_input(struct command *command)
{
    events_unwatch(&command->input);
    fd_close(&command->input.fd);
}

static void destroy(struct command *command)
{
    commands[command->handle % LINK_COMMANDS_MAX] = NULL;
    command_count--;
    close_input(command);
    link_sink_close(&command->outputs[0]);
    link_sink_close(&command->outputs[1]);
    events_stop_timer(&command->overdue);
    json_decref(command->outcome);
    free(command);
}

static void report_if_drained(struct command *command)
{
    if (command->outputs[0].is_open || command->outputs[1].is_open)
        return;

    struct client *client = command->client;
    struct command_waiter *waiter = command->waiter;
    json_t *outcome = json_incref(command->outcome);
    destroy(command);
    if (client)
        client_finish(client, outcome);
    else
        waiter->ended(waiter, outcome);
}

static void output_drained(struct link_sink *sink)
{
    report_if_drained(container_of(sink - (sink->stream - 1), struct command, outputs));
}

static void conclude(struct command *command, json_t *outcome)
{
    if (denials_total() > command->earlier_denials)
        json_object_set_new(outcome, "denials", denials_list(command->earlier_denials));
    command->outcome = outcome;
    close_input(command);
    events_stop_timer(&command->overdue);
    link_sink_end(&command->outputs[0]);
    link_sink_end(&command->outputs[1]);
    report_if_drained(command);
}

static void conclude_failure(struct command *command, int status, const struct error *err)
{
    json_t *outcome = control_error(err);

    json_object_set_new(outcome, "status", json_integer(status));
    conclude(command, outcome);
}

static void conclude_timeout(struct command *command)
{
    conclude(command, json_pack("{sisb}", "status", STATUS_TIMED_OUT, "timed-out", true));
}

static void overdue(struct event_timer *timer)
{
    struct command *command = container_of(timer, struct command, overdue);

    release(command, false);
    conclude_timeout(command);
}

static void watch_input(struct command *command)
{
    if (command->input.fd >= 0)
        events_watch(&command->input, command->input.fd, command->credit ? EPOLLIN : 0);
}

static void input_ready(struct event_watch *watch, unsigned events)
{
    struct command *command = container_of(watch, struct command, input);
    struct link_header header = {LINK_DATA, 0, command->handle,
                                 MIN(command->credit, LINK_DATA_MAX)};
    ssize_t got = link_send_from(guest_link(), header, watch->fd);

    (void)events;
    if (got > 0) {
        command->credit -= (uint32_t)got;
        watch_input(command);
    } else if (got == 0 || errno != EAGAIN) {
        close_input(command);
        if (command->passes_eof)
            tell(command, LINK_EOF, NULL, 0);
    }
}

/* Returns false if init has broken the protocol. */
static bool obey(struct command *command, const struct link_frame *frame)
{
    const struct link_header *header = &frame->header;
    struct error err;
    uint32_t taken;

    switch (header->kind) {
    case LINK_DATA:
        if (__builtin_sub_overflow(command->output_left, header->length, &command->output_left)) {
            release(command, false);
            error_set(&err, "the guest sends more than its disk, memory and image could hold");
            conclude_failure(command, STATUS_OUR_FAILURE, &err);
            return true;
        }
        return link_sink_write(&command->outputs[header->detail == STDERR_FILENO], frame->payload,
                               header->length);
    case LINK_ACK:
        if (!link_payload(frame, &taken, sizeof(taken)))
            return false;
        command->credit += MIN(taken, LINK_WINDOW - command->credit);
        watch_input(command);
        return true;
    case LINK_CLOSE:
        close_input(command);
        return true;
    case LINK_STARTED:
        if (command->detaches) {
            release(command, true);
            conclude(command, json_pack("{sisb}", "status", 0, "detached", true));
        }
        return true;
    case LINK_DETACHED:
        conclude(command, json_pack("{sisb}", "status", 0, "detached", true));
        return true;
    case LINK_EXITED:
        if (header->detail == LINK_TIMED_OUT)
            conclude_timeout(command);
        else
            conclude(command, json_pack("{si}", "status", MIN(header->detail, UINT8_MAX)));
        return true;
    case LINK_FAILED:
        error_set(&err, "%.*s", (int)header->length, frame->payload);
        conclude_failure(command, MAX(STATUS_OUR_FAILURE, MIN(header->detail, STATUS_NOT_FOUND)),
                         &err);
        return true;
    default:
        return false;
    }
}

void commands_receive(const struct link_frame *frame)
{
    struct command *command = commands[frame->header.handle % LINK_COMMANDS_MAX];
    struct error err;

    if (!command || command->handle != frame->header.handle || command->outcome ||
        obey(command, frame))
        return;
    release(command, false);
    error_set(&err, "the guest's init broke its protocol");
    conclude_failure(command, STATUS_OUR_FAILURE, &err);
}

static struct winsize window_of(const json_t *terminal)
{
    return (struct winsize){.ws_row = (uint16_t)json_get_number(terminal, "rows"),
                            .ws_col = (uint16_t)json_get_number(terminal, "columns")};
}

static void client_spoke(struct client_session *session, json_t *message)
{
    struct command *command = container_of(session, struct command, session);
    struct winsize window = window_of(json_object_get(message, "terminal"));
    uint32_t signal = (uint32_t)json_get_number(message, "signal");

    if (window.ws_row)
        tell(command, LINK_RESIZE, &window, sizeof(window));
    if (signal)
        tell(command, LINK_SIGNAL, &signal, sizeof(signal));
    if (json_get_flag(message, "kill") && !command->outcome) {
        release(command, false);
        conclude(command, json_pack("{si}", "status", STATUS_SIGNALED + SIGKILL));
    }
}

static void client_left(struct client_session *session)
{
    struct command *command = container_of(session, struct command, session);

    if (!command->outcome)
        release(command, command->outlives_client);
    destroy(command);
}

static struct command *create(struct error *err)
{
    static uint32_t serial;
    unsigned slot = 0;

    if (command_count == LINK_COMMANDS_MAX) {
        error_set(err, "a sandbox runs at most %d commands at once", LINK_COMMANDS_MAX);
        return NULL;
    }
    while (commands[slot])
        slot++;
    serial = serial % (UINT32_MAX / LINK_COMMANDS_MAX) + 1;
    command_count++;

    struct command *command = commands[slot] = must_alloc(sizeof(*command));
    *command = (struct command){
        .handle = serial * LINK_COMMANDS_MAX + slot,
        .session = {client_spoke, client_left},
        .input = {.ready = input_ready, .fd = -1},
        .credit = LINK_WINDOW,
        .output_left = UINT64_MAX,
        .overdue.expired = overdue,
    };
    return command;
}

/* What a tool of init's prints goes into the host's files, with nobody watching. */
static uint64_t output_limit(const struct request *request)
{
    const struct sandbox *sandbox = request->sandbox;
    struct stat image = {0};

    if (!json_get_flag(request->arguments, "tool"))
        return UINT64_MAX;
    fstat(sandbox->image.fd, &image);
    return (uint64_t)(image.st_size + json_get_number(sandbox->spec, "disk") +
                      json_get_number(sandbox->spec, "memory"));
}

static struct command *create_for_client(struct request *request, struct error *err)
{
    const json_t *terminal = json_object_get(request->arguments, "terminal");
    bool detaches = json_get_flag(request->arguments, "detach");
    int *fds = request->fds->fds;

    if (request->fds->count != (detaches ? 0 : 3)) {
        error_set(err, "a command comes with three sockets or pipes, or if detached with none");
        return NULL;
    }

    struct command *command = create(err);
    if (!command)
        return NULL;
    command->client = request->client;
    command->detaches = detaches;
    command->earlier_denials = denials_total();
    command->output_left = output_limit(request);
    command->outlives_client = detaches || (terminal && request->sandbox->kept);
    command->passes_eof = !terminal || json_get_flag(terminal, "eof");
    client_hold(request->client, &command->session);
    if (detaches)
        return command;
    for (int i = 0; i < 3; i++)
        fcntl(fds[i], F_SETFL, O_NONBLOCK);
    command->input.fd = fd_take(&fds[0]);
    watch_input(command);
    for (uint16_t i = 0; i < 2; i++) {
        command->outputs[i] = (struct link_sink){.link = guest_link(),
                                                 .handle = command->handle,
                                                 .stream = i + 1,
                                                 .drained = output_drained};
        link_sink_open(&command->outputs[i], fd_take(&fds[i + 1]));
    }
    return command;
}

static void start(struct command *command, json_t *plan)
{
    uint64_t timeout = (uint64_t)json_get_number(plan, "timeout");
    bool to_log = command->input.fd < 0;

    json_object_set_new(plan, "log", json_boolean(to_log));

    AUTO_FREE char *text = json_dumps(plan, JSON_COMPACT);
    tell(command, LINK_START, text, strlen(text));
    if (to_log && !json_object_get(plan, "terminal"))
        tell(command, LINK_EOF, NULL, 0);
    if (timeout)
        events_start_timer(&command->overdue, timeout + TIMEOUT_GRACE_MS);
}

json_t *commands_exec(struct request *request, struct error *err)
{
    json_auto_t *plan = command_plan(request->sandbox, request->arguments, err);
    struct command *command = plan ? create_for_client(request, err) : NULL;

    if (!command)
        return NULL;
    start(command, plan);
    return REQUEST_PENDING;
}

json_t *commands_attach(struct request *request, struct error *err)
{
    const json_t *terminal = json_object_get(request->arguments, "terminal");
    struct winsize window = window_of(terminal);

    if (!request->sandbox->kept || !terminal) {
        error_set(err, "only a terminal in a kept sandbox can be attached to: try exec");
        return NULL;
    }

    struct command *command = create_for_client(request, err);
    if (!command)
        return NULL;
    tell(command, LINK_ATTACH, &window, sizeof(window));
    return REQUEST_PENDING;
}

int commands_run(struct sandbox *sandbox, const json_t *request, struct command_waiter *waiter,
                 struct error *err)
{
    json_auto_t *plan = command_plan(sandbox, request, err);
    struct command *command = plan ? create(err) : NULL;

    if (!command)
        return -1;
    command->waiter = waiter;
    command->detaches = json_get_flag(request, "detach");
    start(command, plan);
    return 0;
}
