#include "supervisor/saving.h"

#include <fcntl.h>

#include "spec/state.h"
#include "supervisor/sandbox.h"

#define MEMORY_DRAFT ".memory"
#define SYNC_PATIENCE_MS 120000

static void go_on(struct sandbox *sandbox)
{
    struct error err;

    if (machine_resume(sandbox->machine, &err) < 0)
        sandbox_fail(sandbox, &err);
    guest_clock_check(&sandbox->guest.clock);
    sandbox_run(sandbox);
}

static void give_up(struct sandbox *sandbox, struct error err)
{
    struct saving *saving = &sandbox->saving;

    error_wrap(&err, "cannot save %s", sandbox->name);
    fd_close(&saving->file);
    unlinkat(sandbox->dir, MEMORY_DRAFT, 0);
    if (saving->client) {
        client_send_error(saving->client, &err);
        client_finish(TAKE(saving->client), NULL);
    } else {
        log_line("%s", err.text);
    }
    go_on(sandbox);
}

/* Memory must never be found beside a disk that is older than it. */
static int store(int dir, int memory, struct error *err)
{
    AUTO_CLOSE int disk = openat(dir, STATE_DISK, O_RDONLY | O_CLOEXEC);

    if (fdatasync(disk) < 0 || fsync(memory) < 0 ||
        renameat(dir, MEMORY_DRAFT, dir, STATE_MEMORY) < 0)
        return error_errno(err, "cannot store its memory");
    fsync(dir); /* without the name, the sandbox is found stopped, and its disk whole */
    return 0;
}

/*
 * A lock ends with the machine, and the saved guest would go on as if it still held it. So that
 * memory must never run. A client's copy can do without: the disk stands alone.
 */
static int discard_memory(const struct saving *saving, const char *locked_file, struct error *err)
{
    if (saving->purpose != SAVING_FOR_CLIENT)
        return error_of(err, ERROR_REFUSED,
                        "a program in it would lose its lock on %s: end that program, or use "
                        "`agentvm-kvm pause`",
                        locked_file);
    log_line("only the disk is saved: a program holds a lock on %s", locked_file);
    return ftruncate(saving->file, 0) < 0 ? error_errno(err, "cannot discard its memory") : 0;
}

__attribute__((noreturn)) static void end_suspended(struct sandbox *sandbox)
{
    struct error reason;

    error_of(&reason, ERROR_WRONG_STATE, "the sandbox was suspended");
    sandbox_fail(sandbox, &reason);
}

static void saved(struct machine_saver *saver, const struct error *failure)
{
    struct sandbox *sandbox = container_of(saver, struct sandbox, saving.saver);
    struct saving *saving = &sandbox->saving;
    const char *locked_file = shares_locked_file(sandbox->shares);
    struct error err;

    if (failure || (locked_file && discard_memory(saving, locked_file, &err) < 0) ||
        (saving->purpose != SAVING_FOR_CLIENT && store(sandbox->dir, saving->file, &err) < 0))
        return give_up(sandbox, failure ? *failure : err);

    fd_close(&saving->file);
    shares_end_step(sandbox->shares);
    if (saving->purpose == SAVING_TO_END)
        end_suspended(sandbox);
    if (saving->purpose == SAVING_TO_SLEEP)
        sandbox_sleep(sandbox);
    else if (saving->client)
        client_send(saving->client, &(struct reply){0});
    else
        go_on(sandbox);
}

static void synced(struct command_waiter *waiter, const struct reply *reply)
{
    struct sandbox *sandbox = container_of(waiter, struct sandbox, saving.sync);
    struct error err;

    if (reply->outcome->status)
        error_set(&err, "the guest did not sync its disk");
    else if (machine_save(sandbox->machine, sandbox->saving.file,
                          shares_fingerprint(sandbox->shares), &sandbox->saving.saver, &err) == 0)
        return;
    give_up(sandbox, err);
}

static void client_left(struct client_session *session)
{
    struct sandbox *sandbox = container_of(session, struct sandbox, saving.session);

    sandbox->saving.client = NULL;
    if (sandbox->saving.file < 0)
        go_on(sandbox);
}

/* Takes over `file`, or makes the draft of a suspension if that is -1. `client` may be NULL. */
static enum call_outcome begin(struct sandbox *sandbox, struct client *client,
                               enum saving_purpose purpose, int file, struct error *err)
{
    struct command sync = {.argv = TEXTS("sync"), .tool = true, .timeout = SYNC_PATIENCE_MS};
    AUTO_CLOSE int held = file;

    if (!sandbox->kept)
        return error_usage(err, "only a kept sandbox can be saved: use --persist or --name");
    if (machine_status(sandbox->machine)->emulated)
        return error_of(err, ERROR_WRONG_STATE,
                        "saving a running guest needs KVM, and %s is emulated: stop it first",
                        sandbox->name);
    if (held < 0 && (held = openat(sandbox->dir, MEMORY_DRAFT,
                                   O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)) < 0)
        return error_errno(err, "cannot make a file for the guest's memory");
    if (commands_run(sandbox, &sync, &sandbox->saving.sync, err) < 0)
        return CALL_FAILED;

    sandbox->saving = (struct saving){.purpose = purpose,
                                      .client = client,
                                      .session.closed = client_left,
                                      .file = fd_take(&held),
                                      .sync.ended = synced,
                                      .saver.done = saved};
    sandbox->state = SANDBOX_SAVING;
    if (client)
        client_hold(client, &sandbox->saving.session);
    return CALL_HELD;
}

enum call_outcome saving_save(struct call *call, struct error *err)
{
    if (call->fds->count != 1)
        return error_usage(err, "a save request comes with one empty file");
    return begin(call->sandbox, call->client, SAVING_FOR_CLIENT, fd_take(&call->fds->fds[0]), err);
}

enum call_outcome saving_suspend(struct call *call, struct error *err)
{
    if (call->sandbox->state == SANDBOX_SUSPENDED)
        end_suspended(call->sandbox);
    return begin(call->sandbox, call->client, SAVING_TO_END, -1, err);
}

void saving_sleep(struct sandbox *sandbox)
{
    struct error err;

    if (begin(sandbox, NULL, SAVING_TO_SLEEP, -1, &err) == CALL_FAILED)
        log_line("%s", err.text);
}
