#include "supervisor/launch.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/paths.h"
#include "history/held.h"
#include "spec/state.h"
#include "wire/message.h"

#define DISK_DRAFT ".disk"

static void abandon_import(int signal)
{
    (void)signal;
    kill(0, SIGTERM); /* the helper. This process reads that signal later, from its loop */
}

/* An import can take minutes, and the loop does not turn: so the client's going raises a signal. */
static int open_image(struct sandbox *sandbox, const struct launch_order *order, struct error *err)
{
    const char *reference = order->record->image_digest ?: order->root ?: sandbox->spec->image;

    signal(SIGIO, abandon_import);
    fcntl(MESSAGE_OWNER_FD, F_SETOWN, getpid());
    if (!order->spare) /* whose maker may go at once */
        fcntl(MESSAGE_OWNER_FD, F_SETFL, O_NONBLOCK | O_ASYNC);

    int result = image_open(&sandbox->image, reference, order->quiet, err);
    if (result == 0 && sandbox->kept)
        result = image_keep(&sandbox->image, err);
    fcntl(MESSAGE_OWNER_FD, F_SETFL, O_NONBLOCK);
    order->record->image_digest = sandbox->image.digest;
    return result;
}

/* A throwaway disk never has a name, so nothing can leave it behind. */
static int make_disk(const struct sandbox *sandbox, struct error *err)
{
    int dir = sandbox->dir;
    AUTO_CLOSE int disk = openat(dir, DISK_DRAFT, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    if (disk < 0 || (!sandbox->kept && unlinkat(dir, DISK_DRAFT, 0) < 0))
        return error_errno(err, "cannot make the sandbox's disk");
    if (image_make_disk(disk, sandbox->spec->disk, sandbox->kept, err) < 0)
        return -1;
    if (sandbox->kept && (fsync(disk) < 0 || renameat(dir, DISK_DRAFT, dir, STATE_DISK) < 0))
        return error_errno(err, "cannot store the sandbox's disk");
    return fd_take(&disk);
}

/* A new sandbox has nothing to migrate. */
static int make_store(struct sandbox *sandbox, struct error *err)
{
    AUTO_CLOSE int store = file_open_dir(
        state_path(&sandbox->pool, pool_format(&sandbox->pool, "%s/" HELD_DIRECTORY, sandbox->name),
                   err),
        err);

    return store < 0 ? -1 : file_replace(store, HELD_WHOLE, "", 0, err);
}

/* The device process shares this lock, so it outlasts a supervisor that was killed. */
static int open_disk(const struct sandbox *sandbox, struct error *err)
{
    AUTO_CLOSE int disk = sandbox->is_stored ? openat(sandbox->dir, STATE_DISK, O_RDWR | O_CLOEXEC)
                                             : make_disk(sandbox, err);

    if (disk < 0 && !sandbox->is_stored)
        return -1;
    if (disk < 0 || (sandbox->kept && flock(disk, LOCK_EX) < 0))
        return error_errno(err, "cannot open the disk of the sandbox %s", sandbox->name);
    return fd_take(&disk);
}

static bool is_there(struct sandbox *sandbox, const char *host, const char *guest)
{
    bool exists = access(host, F_OK) == 0;

    if (!exists)
        announce_notice(sandbox, NOTICE_SHARE, "%s is gone, so nothing is mounted at %s", host,
                        guest);
    return exists;
}

/* Its files as they would be, and nothing that runs, listens or needs a key. */
static const struct spec *spec_to_inspect(struct sandbox *sandbox, const struct spec *whole)
{
    struct spec *spec = POOL_COPY(&sandbox->pool, *whole);

    spec->on_create = spec->on_start = spec->host_ports = (struct texts){0};
    spec->net = NET_MODE_NONE;
    spec->rules.count = spec->forwards.count = spec->secrets.count = 0;
    spec->ssh_agent = spec->nested = spec->systemd = false;
    spec->idle = 0;
    spec->mounts = (struct mounts){0};
    FOR_EACH (mount, whole->mounts)
        if (is_there(sandbox, mount->host, mount->guest))
            APPEND(&sandbox->pool, &spec->mounts, mount);
    if (spec->workspace && spec->workspace_mode != WORKSPACE_REVIEW &&
        !is_there(sandbox, spec->workspace, GUEST_WORKSPACE)) {
        spec->workspace = NULL;
        spec->shadows.count = 0;
    }
    return spec;
}

static void mention_git(struct sandbox *sandbox)
{
    const char *exposed = shares_find_exposed(sandbox->shares);
    const char *unconfirmed = shares_unconfirmed(sandbox->shares);

    if (unconfirmed)
        announce_notice(sandbox, NOTICE_SHARE,
                        "git will not work in the guest: the workspace's .git points to %s, which "
                        "does not name the workspace in turn. If it should, run `git worktree "
                        "repair`, or share that directory with --mount",
                        unconfirmed);
    if (exposed)
        announce_notice(sandbox, NOTICE_HIDDEN,
                        "warning: git tracks the hidden file %s: the guest can read it from the "
                        "history, and sees it as deleted",
                        exposed);
}

/*
 * The network comes first, as it takes the secrets out of the environment. The record is stored
 * last, so that the options of a start that failed on them are not remembered.
 */
static int open_parts(struct sandbox *sandbox, const struct launch_order *order, struct error *err)
{
    if (order->boots && !order->spare &&
        !(sandbox->network = network_open(sandbox, order->record, err)))
        return -1;
    if (!(sandbox->shares = shares_open(sandbox->first_spec, err)) ||
        open_image(sandbox, order, err) < 0)
        return -1;
    sandbox->phases.image = clock_ns();
    if (!order->is_inspected && !order->spare)
        mention_git(sandbox);

    AUTO_CLOSE int disk = open_disk(sandbox, err);
    if (disk < 0 || log_open(&sandbox->log, sandbox->dir, err) < 0)
        return -1;
    if (!sandbox->is_stored && sandbox->spec->workspace_mode == WORKSPACE_REVIEW &&
        make_store(sandbox, err) < 0)
        return -1;
    sandbox->phases.disk = clock_ns();
    if (order->boots && (sandbox_boot(sandbox, disk, err) < 0 || control_listen(sandbox, err) < 0))
        return -1;
    return order->is_inspected ? 0 : state_write_record(sandbox->dir, order->record, err);
}

static struct stat examine_program(void)
{
    AUTO_FREE char *path = paths_part(MESSAGE_SUPERVISOR, &(struct error){0});
    struct stat file = {0};

    if (path)
        stat(path, &file);
    return file;
}

static bool was_upgraded(const struct sandbox *sandbox)
{
    struct stat now = examine_program();

    return now.st_ino != sandbox->program.st_ino ||
           memcmp(&now.st_mtim, &sandbox->program.st_mtim, sizeof(now.st_mtim)) != 0;
}

/* The VMM and the devices that lie beside this program now are no longer its own. */
void launch_wake(struct sandbox *sandbox)
{
    struct error err;

    if (was_upgraded(sandbox)) {
        error_of(&err, ERROR_WRONG_STATE,
                 "agentvm-kvm was upgraded while %s was suspended: `agentvm-kvm start %s` goes on",
                 sandbox->name, sandbox->name);
        sandbox_fail(sandbox, &err);
    }
    shares_close(sandbox->shares);
    sandbox->shares = shares_open_with(sandbox->first_spec, sandbox->spec->mounts, &err);
    AUTO_CLOSE int disk = sandbox->shares ? open_disk(sandbox, &err) : -1;
    if (disk < 0 || sandbox_boot(sandbox, disk, &err) < 0)
        sandbox_fail(sandbox, &err);
}

enum call_outcome launch(struct call *call, struct error *err)
{
    struct sandbox *sandbox = call->sandbox;
    const struct launch_order *order = call->request.launch;
    const struct record *record = order->record;

    if (sandbox->name || call->fds->count != 2 || !record->name)
        return error_usage(err, "agentvm-kvm starts this program itself");
    sandbox->pool = call->pool; /* so the record stays */
    call->pool = (struct pool){0};
    sandbox->record = record;
    sandbox->name = record->name;
    sandbox->kept = record->kept;
    sandbox->is_stored = record->image_digest;
    sandbox->is_inspected = order->is_inspected;
    sandbox->spare.is_waiting = order->spare;
    sandbox->dir = fd_take(&call->fds->fds[0]);
    sandbox->lock = fd_take(&call->fds->fds[1]);
    startup_adopt_owner(sandbox, call->client, order->is_held);

    struct spec *spec = POOL_COPY(&sandbox->pool, *record_spec(&sandbox->pool, record));
    spec->container = order->container;
    spec->secret_values = order->secret_values;
    sandbox->first_spec = sandbox->spec =
        order->is_inspected ? spec_to_inspect(sandbox, spec) : spec;
    if (open_parts(sandbox, order, err) < 0 ||
        (order->spare && spare_offer(sandbox, order->spare, err) < 0))
        sandbox_fail(sandbox, err);
    if (order->spare) /* it is on offer */
        client_send(call->client, &(struct reply){0});
    sandbox->is_stored = sandbox->kept;
    if (sandbox->kept || order->spare)
        sandbox->program = examine_program();
    if (sandbox->kept)
        jobs_open(sandbox);
    if (order->boots)
        return CALL_HELD;
    fd_close(&sandbox->lock);
    client_finish(call->client, &(struct reply){.name = sandbox->name});
    sandbox_end(sandbox);
}

/* Secrets, proxies, the ssh-agent and git's settings are all found through it. */
static void take_environment(struct pool *pool, struct texts variables)
{
    environ = pool_alloc(pool, (variables.count + 1) * sizeof(*environ));
    for (size_t i = 0; i < variables.count; i++)
        environ[i] = (char *)variables.items[i];
}

static int take_claim(struct sandbox *sandbox, const struct launch_order *order, struct error *err)
{
    struct record *record = order->record;

    take_environment(&sandbox->pool, order->environment);
    if (was_upgraded(sandbox))
        return error_of(err, ERROR_WRONG_STATE, "agentvm-kvm was upgraded while the spare waited");
    if (spare_check(sandbox, record, err) < 0)
        return -1;
    record->image_digest = sandbox->image.digest;
    sandbox->record = record;
    sandbox->first_spec = sandbox->spec = record_spec(&sandbox->pool, record);
    sandbox->started = time(NULL);
    if (!(sandbox->network = network_open(sandbox, record, err)))
        return -1;
    network_attach(sandbox->network, sandbox->spare.net_channel);
    return state_write_record(sandbox->dir, record, err);
}

enum call_outcome launch_claim(struct call *call, struct error *err)
{
    struct sandbox *sandbox = call->sandbox;

    if (!sandbox->spare.is_waiting || sandbox->state != SANDBOX_STARTING)
        return error_of(err, ERROR_WRONG_STATE, "the sandbox %s is no spare", sandbox->name);
    spare_withdraw(sandbox);
    sandbox->spare.claim = call->pool;
    call->pool = (struct pool){0};
    if (take_claim(sandbox, call->request.launch, err) < 0)
        sandbox_fail(sandbox, err);
    client_send(call->client, &(struct reply){0});
    startup_adopt_owner(sandbox, call->client, true);
    sandbox_mention_emulation(sandbox);
    mention_git(sandbox);
    if (sandbox->spec->secrets.count || sandbox->spec->ssh_agent)
        guest_configure_again(sandbox);
    if (sandbox->guest.configured)
        sandbox_configured(sandbox);
    return CALL_HELD;
}
