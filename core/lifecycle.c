#include "core/lifecycle.h"

#include "base/file.h"
#include "base/text.h"
#include "core/execution.h"
#include "core/launch.h"
#include "core/review/review.h"
#include "core/sandboxes.h"
#include "core/work/worktree.h"
#include "spec/offers.h"
#include "spec/state.h"

#define RETRY_US 5000
#define SYNC_PATIENCE_MS 10000 /* before a kill */

static int ask(struct caller *caller, const char *name, enum request_kind kind, struct error *err)
{
    return connection_call(caller->pool, name, &(struct request){.kind = kind}, err) ? 0 : -1;
}

int lifecycle_pause(struct caller *caller, const char *name, struct error *err)
{
    return ask(caller, name, REQUEST_PAUSE, err);
}

int lifecycle_resume(struct caller *caller, const char *name, struct error *err)
{
    return launch_if_suspended(caller, name, err) < 0 ? -1 : ask(caller, name, REQUEST_RESUME, err);
}

/* Success is the supervisor's end, and not an answer. */
int lifecycle_suspend(struct caller *caller, const char *name, struct error *err)
{
    ask(caller, name, REQUEST_SUSPEND, err);

    AUTO_CLOSE int dir = err->code == ESRCH ? state_open(name, err) : -1;
    if (dir < 0 || !state_has_memory(dir))
        return -1;
    /* Its last words come just before it lets go. A run that has resumed it drops the memory. */
    while (state_is_locked(dir) && state_has_memory(dir))
        usleep(RETRY_US);
    return 0;
}

/* Returns the lock, or fails with ERROR_NOT_FOUND if the sandbox is no more. */
static int end_and_lock(const char *name, enum request_kind kind, struct error *err)
{
    for (;;) {
        AUTO_DISCONNECT struct connection connection = CONNECTION_CLOSED;
        AUTO_POOL struct pool pool = {0};
        AUTO_CLOSE int dir = state_open(name, err);
        int lock = dir < 0 ? -1 : state_lock(dir, err);
        const struct reply *last = NULL;

        if (lock >= 0 || err->code != EAGAIN)
            return lock;
        if (connection_open_at(&connection, dir, name, err) < 0 && err->code != ESRCH)
            return -1;
        if (connection.fd < 0) { /* it is being started or removed */
            usleep(RETRY_US);
            continue;
        }
        if (connection_request(&connection, &(struct request){.kind = kind}, NULL, err) < 0)
            return -1;
        for (const struct reply *reply; (reply = connection_receive(&connection, &pool, err));)
            last = reply;
        if (kind == REQUEST_STOP && last && last->unsynced)
            return error_set(err, "%s", last->error);
        /* A run that was waiting may start it again at once. That is not ours to stop. */
        if (kind == REQUEST_STOP)
            return error_of(err, ERROR_NOT_FOUND, "stopped");
    }
}

/* Memory is left if the guest could not be woken. Its disk was synced when it was saved. */
static int drop_memory(const char *name, struct error *err)
{
    AUTO_CLOSE int dir = state_open(name, err);
    AUTO_CLOSE int lock = dir >= 0 && state_has_memory(dir) ? state_lock(dir, err) : -1;

    return lock < 0 ? 0 : state_drop_memory(dir, err);
}

int lifecycle_stop(struct caller *caller, const char *name, struct error *err)
{
    struct caller silent = {caller->pool, .quiet = true};

    launch_if_suspended(&silent, name, err); /* so that its processes get their TERM */

    int lock = end_and_lock(name, REQUEST_STOP, err);
    if (lock < 0 && err->code != ENOENT)
        return -1;
    fd_close(&lock);
    return drop_memory(name, err);
}

int lifecycle_kill(const char *name, struct error *err)
{
    return end_and_lock(name, REQUEST_KILL, err);
}

int lifecycle_restart(struct caller *caller, const char *name, struct error *err)
{
    const struct record *record = sandboxes_record(caller->pool, name, err);

    if (record && !record->kept)
        return error_of(err, ERROR_WRONG_STATE,
                        "%s is a throwaway, which a stop would end for good", name);
    if (!record || lifecycle_stop(caller, name, err) < 0)
        return -1;
    return launch_start(caller, name, err);
}

static bool sync_guest(struct caller *caller, const char *name)
{
    const struct command command = {TEXTS("sync"), .tool = true};
    AUTO_EXECUTION struct execution execution = EXECUTION_CLOSED;
    const struct reply *end = NULL;
    struct error ignored;

    if (execution_start(caller, &execution, name, REQUEST_EXEC, &command, &ignored) == 0)
        end = execution_wait(&execution, SYNC_PATIENCE_MS, caller->pool, &ignored);
    return end && !end->outcome->status;
}

int lifecycle_sync_and_kill(struct caller *caller, const char *name, struct error *err)
{
    const struct description *sandbox = sandboxes_describe(caller->pool, name, false, err);

    if (!sandbox)
        return -1;

    enum sandbox_state state = sandbox->status->state;
    if (state == SANDBOX_PAUSED)
        ask(caller, name, REQUEST_RESUME, err);
    if ((state == SANDBOX_PAUSED || state == SANDBOX_RUNNING) && !sync_guest(caller, name))
        caller_warn(caller, "warning: %s did not sync, so its last writes may be lost", name);

    int lock = lifecycle_kill(name, err);
    if (lock < 0)
        return err->code == ENOENT ? 0 : -1;
    fd_close(&lock);
    return drop_memory(name, err);
}

int lifecycle_erase(const char *name, struct error *err)
{
    AUTO_CLOSE int lock = lifecycle_kill(name, err);

    if (lock < 0)
        return err->code == ENOENT ? 0 : -1;
    return state_remove(name, err);
}

int lifecycle_destroy(struct caller *caller, const char *name, bool force, struct error *err)
{
    AUTO_TICKET struct ticket ticket = TICKET_NONE;

    if (record_check_name(name, err) < 0 || (!force && review_check_applied(caller, name, err) < 0))
        return -1;
    if (ticket_open(caller->pool, &ticket, name, err) < 0)
        return err->code == ENOENT ? lifecycle_erase(name, err) : -1;
    /* The first look spares a running agent. The second sees what it wrote until it stopped. */
    if (!force && (work_check_pushed(&ticket, err) < 0 || lifecycle_stop(caller, name, err) < 0 ||
                   work_check_pushed(&ticket, err) < 0))
        return -1;
    if (lifecycle_erase(name, err) < 0)
        return -1;
    FOR_EACH (repository, ticket.repositories)
        if (worktree_remove(&ticket, repository, err) < 0)
            return -1;
    return ticket_remove(&ticket, err);
}

static bool sweep(struct pool *pool, const char *name)
{
    struct error err;

    if (text_begins(name, STATE_REMOVED))
        return file_remove_tree(state_path(pool, name, &err), &err) == 0;

    AUTO_CLOSE int dir = state_open(name, &err);
    AUTO_CLOSE int lock = dir < 0 ? -1 : state_lock(dir, &err);
    const struct record *record = lock < 0 ? NULL : state_read_record(pool, dir, name, &err);
    bool is_debris = record ? !record->kept : lock >= 0 && err.kind == ERROR_NOT_FOUND;
    return is_debris && state_remove(name, &err) == 0;
}

int lifecycle_prune(struct caller *caller, const struct options *options, struct texts *removed,
                    struct error *err)
{
    struct descriptions chosen = {0};
    struct texts names = {0};

    if (options->spec.labels.count && !options->stopped)
        return error_usage(err, "--label chooses among stopped sandboxes: add --stopped");
    if (sandboxes_names(caller->pool, &names, err) < 0)
        return -1;
    FOR_EACH (name, names)
        if (sweep(caller->pool, name))
            APPEND(caller->pool, removed, name);
    offers_sweep();
    if (options->stopped && sandboxes_list(caller->pool, options, &chosen, err) < 0)
        return -1;
    FOR_EACH (sandbox, chosen) {
        if (sandbox->status->state != SANDBOX_STOPPED ||
            sandbox->details->spec.workspace_mode == WORKSPACE_REVIEW)
            continue;
        if (lifecycle_destroy(caller, sandbox->name, false, err) == 0)
            APPEND(caller->pool, removed, sandbox->name);
        else if (err->kind == ERROR_REFUSED)
            caller_notice(caller, "%s stays: %s", sandbox->name, err->text);
        else
            return -1;
    }
    return 0;
}
