#include "supervisor/startup.h"

#include <inttypes.h>
#include <sys/syscall.h>

#include "supervisor/sandbox.h"

struct waiting_client {
    LIST_ENTRY(waiting_client) entry;
    struct sandbox *sandbox;
    struct client_session session;
    struct client *client;
    bool owns, is_waiting;
};

struct step {
    const char *name;
    struct command command;
    bool completes_set_up, is_rehearsal;
};

static struct reply readiness(const struct sandbox *sandbox)
{
    return (struct reply){.name = sandbox->name, .phases = &sandbox->phases};
}

static void owner_left(struct sandbox *sandbox)
{
    if (!sandbox->kept)
        sandbox_end(sandbox);
    events_unwatch(&sandbox->startup.owner_process);
    sandbox_stop(sandbox);
}

static void owner_exited(struct event_watch *watch, unsigned events)
{
    (void)events;
    owner_left(container_of(watch, struct sandbox, startup.owner_process));
}

/* The connection alone would not tell: a child that the owner has forked keeps it open. */
static void watch_owner_process(struct startup *startup, const struct client *owner)
{
    int process = (int)syscall(SYS_pidfd_open, client_pid(owner), 0);

    startup->owner_process.ready = owner_exited;
    if (process >= 0)
        events_watch(&startup->owner_process, process, EPOLLIN);
}

static void owner_spoke(struct client_session *session, const struct follow_up *follow_up)
{
    struct waiting_client *waiter = container_of(session, struct waiting_client, session);

    if (waiter->owns && follow_up->stop)
        owner_left(waiter->sandbox);
}

static void client_left(struct client_session *session)
{
    struct waiting_client *waiter = container_of(session, struct waiting_client, session);

    if (waiter->is_waiting)
        LIST_REMOVE(waiter, entry);
    if (waiter->owns)
        owner_left(waiter->sandbox);
    free(waiter);
}

static void add_waiter(struct sandbox *sandbox, struct client *client, bool owns)
{
    struct waiting_client *waiter = must_alloc(sizeof(*waiter));

    *waiter = (struct waiting_client){.sandbox = sandbox,
                                      .session = {owner_spoke, client_left},
                                      .client = client,
                                      .owns = owns,
                                      .is_waiting = true};
    LIST_INSERT_HEAD(&sandbox->startup.waiting, waiter, entry);
    client_hold(client, &waiter->session);
}

void startup_adopt_owner(struct sandbox *sandbox, struct client *client, bool owns)
{
    add_waiter(sandbox, client, owns);
    if (owns)
        watch_owner_process(&sandbox->startup, client);
}

enum call_outcome startup_wait(struct call *call, struct error *err)
{
    (void)err;
    if (call->sandbox->state == SANDBOX_RUNNING || call->sandbox->state == SANDBOX_PAUSED) {
        call->reply = readiness(call->sandbox);
        return CALL_ANSWERED;
    }
    add_waiter(call->sandbox, call->client, false);
    return CALL_HELD;
}

void startup_tell(struct sandbox *sandbox, const struct reply *reply)
{
    struct waiting_client *waiter;

    LIST_FOREACH (waiter, &sandbox->startup.waiting, entry)
        client_send(waiter->client, reply);
}

void startup_log(struct sandbox *sandbox, const char *text, size_t size)
{
    log_append(&sandbox->log, text, size);
    if (sandbox->startup.steps_done < sandbox->startup.steps.count) {
        AUTO_FREE char *copy = must_format("%.*s", (int)size, text);

        startup_tell(sandbox, &(struct reply){.output = copy});
    }
}

void startup_answer_waiters(struct sandbox *sandbox)
{
    struct reply ready = readiness(sandbox);

    for (struct waiting_client *waiter; (waiter = LIST_FIRST(&sandbox->startup.waiting));) {
        LIST_REMOVE(waiter, entry);
        waiter->is_waiting = false;
        if (waiter->owns) {
            client_send(waiter->client, &ready);
        } else {
            client_finish(waiter->client, &ready);
            free(waiter);
        }
    }
}

static void take_step(struct sandbox *sandbox)
{
    struct startup *startup = &sandbox->startup;
    struct error err;

    if (startup->steps_done == startup->steps.count) {
        sandbox_run(sandbox);
        startup_answer_waiters(sandbox);
    } else if (commands_run(sandbox, &startup->steps.items[startup->steps_done]->command,
                            &startup->step, &err) < 0) {
        sandbox_fail(sandbox, &err);
    }
}

static int check_step(struct sandbox *sandbox, const struct step *step, const struct reply *reply,
                      struct error *err)
{
    const char *rule = denials_remedy(reply->outcome->denials);
    const char *hint =
        rule ? pool_format(&sandbox->pool,
                           "; the firewall denied it something that --allow %s lets through", rule)
             : "";
    struct record record = *sandbox->record;

    if (step->is_rehearsal) {
        if (!reply->error)
            machine_record_working_set(sandbox->machine);
        return 0;
    }
    if (reply->error)
        return error_set(err, "%s: %s%s", step->name, reply->error, hint);
    if (reply->outcome->status)
        return error_set(err, "%s failed with status %" PRIu64 "%s", step->name,
                         reply->outcome->status, hint);
    if (!step->completes_set_up)
        return 0;
    FOR_EACH (line, sandbox->spec->on_create)
        if (!texts_have(record.set_up, line))
            APPEND(&sandbox->pool, &record.set_up, line);
    return sandbox_change(sandbox, &record, err);
}

static void step_ended(struct command_waiter *waiter, const struct reply *reply)
{
    struct sandbox *sandbox = container_of(waiter, struct sandbox, startup.step);
    struct startup *startup = &sandbox->startup;
    struct error err;

    if (sandbox->state == SANDBOX_STOPPING)
        return;
    if (check_step(sandbox, startup->steps.items[startup->steps_done], reply, &err) < 0)
        return sandbox_abandon(sandbox, &err);
    startup->steps_done++;
    take_step(sandbox);
}

/* With a copy of its arguments, as a change of the record may come before its turn. */
static void add_step(struct sandbox *sandbox, struct step step)
{
    struct pool *pool = &sandbox->pool;
    struct texts argv = step.command.argv;

    step.command.argv = (struct texts){0};
    FOR_EACH (word, argv)
        APPEND(pool, &step.command.argv, pool_format(pool, "%s", word));
    APPEND(pool, &sandbox->startup.steps, POOL_COPY(pool, step));
}

static void add_script(struct sandbox *sandbox, const char *option, const char *script)
{
    add_step(sandbox, (struct step){pool_format(&sandbox->pool, "%s `%s`", option, script),
                                    .command.argv = TEXTS("/bin/sh", "-c", script)});
}

/* on-create counts as done only once its work is on the disk, and runs again until then. */
static void plan_steps(struct sandbox *sandbox)
{
    const struct record *record = sandbox->record;

    if (machine_status(sandbox->machine)->lacks_working_set && !sandbox->spare.has_rehearsed)
        add_step(sandbox, (struct step){"rehearsal",
                                        {.argv = TEXTS("rehearse"), .tool = true},
                                        .is_rehearsal = true});
    FOR_EACH (script, sandbox->spec->on_create)
        if (!texts_have(record->set_up, script))
            add_script(sandbox, "on-create", script);
    if (sandbox->startup.steps.count && sandbox->kept)
        add_step(
            sandbox,
            (struct step){"sync", {.argv = TEXTS("sync"), .tool = true}, .completes_set_up = true});
    FOR_EACH (script, sandbox->spec->on_start)
        add_script(sandbox, "on-start", script);
    if (record->command)
        add_step(sandbox,
                 (struct step){"its command", .command = {.argv = record->command->argv,
                                                          .timeout = record->command->timeout,
                                                          .entrypoint = record->command->entrypoint,
                                                          .detach = true}});
}

void startup_finish(struct sandbox *sandbox)
{
    sandbox->startup.step.ended = step_ended;
    sandbox->startup.steps.count = sandbox->startup.steps_done = 0;
    if (!sandbox->is_resumed)
        jobs_lose_all(sandbox);
    if (!sandbox->is_resumed && !sandbox->is_inspected)
        plan_steps(sandbox);
    take_step(sandbox);
}
