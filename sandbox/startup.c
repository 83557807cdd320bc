#include "sandbox/startup.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "proto/message.h"
#include "sandbox/commands.h"
#include "sandbox/log.h"
#include "sandbox/net/denials.h"
#include "sandbox/sandbox.h"

struct waiting_client {
    LIST_ENTRY(waiting_client) entry;
    struct client_session session;
    struct client *client;
    bool owns, is_waiting;
};

static struct {
    struct sandbox *sandbox;
    LIST_HEAD(, waiting_client) waiting;
    json_t *steps; /* exec requests, each with the "step" that it is */
    struct command_waiter step;
    struct event_watch owner_process;
} startup;

static json_t *describe(const struct sandbox *sandbox)
{
    return json_pack("{sssO}", "name", sandbox->name, "phases", sandbox->phases);
}

static void owner_left(void)
{
    if (!startup.sandbox->kept)
        sandbox_end(startup.sandbox);
    events_unwatch(&startup.owner_process);
    sandbox_stop(startup.sandbox);
}

static void owner_exited(struct event_watch *watch, unsigned events)
{
    (void)watch, (void)events;
    owner_left();
}

/* The connection alone would not tell: a child that the owner has forked keeps it open. */
static void watch_owner_process(void)
{
    struct ucred owner = {0};

    getsockopt(MESSAGE_OWNER_FD, SOL_SOCKET, SO_PEERCRED, &owner, &(socklen_t){sizeof(owner)});

    int process = (int)syscall(SYS_pidfd_open, owner.pid, 0);
    startup.owner_process.ready = owner_exited;
    if (process >= 0)
        events_watch(&startup.owner_process, process, EPOLLIN);
}

static void owner_spoke(struct client_session *session, json_t *message)
{
    if (container_of(session, struct waiting_client, session)->owns &&
        json_get_flag(message, "stop"))
        owner_left();
}

static void client_left(struct client_session *session)
{
    struct waiting_client *waiter = container_of(session, struct waiting_client, session);

    if (waiter->owns)
        owner_left();
    if (waiter->is_waiting)
        LIST_REMOVE(waiter, entry);
    free(waiter);
}

static void add_waiter(struct sandbox *sandbox, struct client *client, bool owns)
{
    struct waiting_client *waiter = must_alloc(sizeof(*waiter));

    startup.sandbox = sandbox;
    *waiter = (struct waiting_client){
        .session = {owner_spoke, client_left}, .client = client, .owns = owns, .is_waiting = true};
    LIST_INSERT_HEAD(&startup.waiting, waiter, entry);
    client_hold(client, &waiter->session);
}

void startup_adopt_owner(struct sandbox *sandbox, struct client *client, bool owns)
{
    add_waiter(sandbox, client, owns);
    if (owns)
        watch_owner_process();
}

json_t *startup_wait(struct request *request, struct error *err)
{
    (void)err;
    if (request->sandbox->state == SANDBOX_RUNNING || request->sandbox->state == SANDBOX_PAUSED)
        return describe(request->sandbox);
    add_waiter(request->sandbox, request->client, false);
    return REQUEST_PENDING;
}

static void tell_waiters(const char *key, const char *text)
{
    struct waiting_client *waiter;

    LIST_FOREACH (waiter, &startup.waiting, entry)
        client_send(waiter->client, json_pack("{so}", key, json_from_bytes(text)));
}

void startup_notice(const char *text)
{
    tell_waiters("notice", text);
}

void startup_log(const char *text, size_t size)
{
    log_append(text, size);
    if (json_array_size(startup.steps)) {
        AUTO_FREE char *copy = must_format("%.*s", (int)size, text);

        tell_waiters("output", copy);
    }
}

static void answer_waiters(struct sandbox *sandbox)
{
    for (struct waiting_client *waiter; (waiter = LIST_FIRST(&startup.waiting));) {
        LIST_REMOVE(waiter, entry);
        waiter->is_waiting = false;
        if (waiter->owns) {
            client_send(waiter->client, describe(sandbox));
        } else {
            client_finish(waiter->client, describe(sandbox));
            free(waiter);
        }
    }
}

static void take_step(struct sandbox *sandbox)
{
    const json_t *step = json_array_get(startup.steps, 0);
    struct error err;

    if (!step) {
        sandbox_run(sandbox);
        answer_waiters(sandbox);
    } else if (commands_run(sandbox, step, &startup.step, &err) < 0) {
        sandbox_fail(sandbox, &err);
    }
}

static void step_ended(struct command_waiter *waiter, json_t *outcome)
{
    struct sandbox *sandbox = startup.sandbox;
    const json_t *step = json_array_get(startup.steps, 0);
    const char *name = json_get_text(step, "step"), *reason = json_get_text(outcome, "error");
    int status = (int)json_get_number(outcome, "status");
    struct error err;

    (void)waiter;
    if (sandbox->state == SANDBOX_STOPPING)
        return json_decref(outcome);
    if (status && reason)
        error_set(&err, "%s: %s", name, reason);
    else if (status)
        error_set(&err, "%s failed with status %d", name, status);
    if (status) {
        denials_suggest(json_object_get(outcome, "denials"), &err);
        return sandbox_abandon(sandbox, &err);
    }
    json_decref(outcome);
    if (json_get_flag(step, "tool")) {
        json_object_set_new(sandbox->record, "set-up", json_true());
        if (sandbox_save(sandbox, &err) < 0)
            return sandbox_abandon(sandbox, &err);
    }
    json_array_remove(startup.steps, 0);
    take_step(sandbox);
}

static size_t add_shell_steps(const struct sandbox *sandbox, const char *key)
{
    json_t *script;
    size_t i;

    json_array_foreach (json_object_get(sandbox->spec, key), i, script)
        json_array_append_new(startup.steps,
                              json_pack("{so s[ssO]}", "step",
                                        json_sprintf("%s `%s`", key, json_string_value(script)),
                                        "argv", "/bin/sh", "-c", script));
    return i;
}

/* on-create counts as done only once its work is on the disk, and runs again until then. */
static void plan_steps(const struct sandbox *sandbox)
{
    json_t *own = json_deep_copy(json_object_get(sandbox->record, "command"));

    if (!json_get_flag(sandbox->record, "set-up") && add_shell_steps(sandbox, "on-create") &&
        sandbox->kept)
        json_array_append_new(startup.steps,
                              json_pack("{ss sb s[s]}", "step", "sync", "tool", 1, "argv", "sync"));
    add_shell_steps(sandbox, "on-start");
    if (own) {
        json_object_update_new(own, json_pack("{sssb}", "step", "its command", "detach", true));
        json_array_append_new(startup.steps, own);
    }
}

void startup_finish(struct sandbox *sandbox)
{
    startup.sandbox = sandbox;
    startup.step.ended = step_ended;
    startup.steps = startup.steps ?: json_array();
    if (!sandbox->is_resumed)
        plan_steps(sandbox);
    take_step(sandbox);
}
