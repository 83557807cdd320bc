#include "supervisor/sandbox.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/socket.h>

#include "base/limits.h"
#include "spec/state.h"

#define STOP_PATIENCE_MS 30000 /* for init's grace period and its sync */
#define SANDBOX_OF(pointer, member) container_of(pointer, struct sandbox, member)

enum {
    FS,
    NET,
    VSOCK,
    CHANNELS
};

/* The copy shares nothing with the request that brought it, or with the record before. */
int sandbox_change(struct sandbox *sandbox, const struct record *record, struct error *err)
{
    AUTO_POOL struct pool pool = {0};
    json_auto_t *written = record ? shape_write(&record_shape, record) : NULL;
    const struct record *copy = written ? shape_read(&record_shape, written, &pool, err) : NULL;
    const struct spec *spec = copy ? record_spec(&pool, copy) : NULL;

    if (!spec || network_change(sandbox->network, spec, copy->network_off, err) < 0)
        return -1;

    struct pool older = sandbox->settings;
    sandbox->settings = pool;
    pool = older;
    sandbox->record = copy;
    sandbox->spec = spec;
    if (state_write_record(sandbox->dir, copy, err) < 0)
        return error_wrap(err, "the change holds only until the sandbox stops");
    return 0;
}

void sandbox_fail(struct sandbox *sandbox, const struct error *cause)
{
    struct error reason = *cause, err;

    limits_blame(&reason, false);
    spare_withdraw(sandbox);
    if (sandbox->machine)
        machine_kill(sandbox->machine);
    if (sandbox->started)
        log_line("%s", reason.text);
    if (sandbox->network)
        network_close(sandbox->network);
    announce_changes(sandbox);
    control_close(sandbox, &reason);
    if (sandbox->shares)
        shares_close_history(sandbox->shares);
    if (sandbox->name && !sandbox->is_stored)
        state_remove(sandbox->name, &err);
    if (sandbox->name) /* before the clients see this process end */
        fd_close(&sandbox->lock);
    _exit(EXIT_SUCCESS);
}

void sandbox_end(struct sandbox *sandbox)
{
    if (!*sandbox->stop_reason.text)
        error_of(&sandbox->stop_reason, ERROR_WRONG_STATE, "the sandbox was stopped");
    sandbox_fail(sandbox, &sandbox->stop_reason);
}

static unsigned stop_patience_ms(const struct sandbox *sandbox)
{
    return STOP_PATIENCE_MS + (sandbox->spec->systemd ? LINK_SERVICES_GRACE_MS : 0);
}

static void stop_overdue(struct event_timer *timer)
{
    struct sandbox *sandbox = SANDBOX_OF(timer, stop_patience);

    error_set(&sandbox->stop_reason,
              "%s did not shut down in %u s, and was killed: what it had not synced may be lost",
              sandbox->name, stop_patience_ms(sandbox) / 1000);
    sandbox->is_unsynced = true;
    sandbox_end(sandbox);
}

void sandbox_stop(struct sandbox *sandbox)
{
    struct error err;

    if (sandbox->state == SANDBOX_STOPPING)
        return;
    sandbox->stop_patience.expired = stop_overdue;
    if (!sandbox->stop_patience.deadline)
        events_start_timer(&sandbox->stop_patience, stop_patience_ms(sandbox));
    if (sandbox->state == SANDBOX_SAVING)
        return; /* for sandbox_run or sandbox_sleep */
    if (!sandbox->guest.link.is_open || sandbox_resume(sandbox, &err) < 0)
        sandbox_end(sandbox);
    sandbox->state = SANDBOX_STOPPING;
    link_send(&sandbox->guest.link, (struct link_header){.kind = LINK_SHUTDOWN}, NULL);
}

void sandbox_run(struct sandbox *sandbox)
{
    sandbox->state = SANDBOX_RUNNING;
    if (sandbox->stop_patience.deadline)
        sandbox_stop(sandbox);
}

void sandbox_sleep(struct sandbox *sandbox)
{
    if (sandbox->stop_patience.deadline)
        sandbox_end(sandbox);
    log_line("suspended, after being idle");
    sandbox->state = SANDBOX_SUSPENDED;
    guest_forget(sandbox);
    vsock_close(&sandbox->vsock);
    network_detach(sandbox->network);
    events_unwatch(&sandbox->file_server);
    fd_close(&sandbox->file_server.fd);
    machine_kill_and_wait(TAKE(sandbox->machine));
    malloc_trim(0);
}

void sandbox_abandon(struct sandbox *sandbox, const struct error *reason)
{
    sandbox->stop_reason = *reason;
    sandbox_stop(sandbox);
}

int sandbox_pause(struct sandbox *sandbox, const char *reason, struct error *err)
{
    if (sandbox->state != SANDBOX_RUNNING)
        return 0;
    if (machine_pause(sandbox->machine, err) < 0)
        return -1;
    sandbox->state = SANDBOX_PAUSED;
    sandbox->pause_reason = reason;
    return 0;
}

int sandbox_resume(struct sandbox *sandbox, struct error *err)
{
    if (sandbox->state != SANDBOX_PAUSED)
        return 0;
    if (machine_resume(sandbox->machine, err) < 0)
        return -1;
    sandbox->state = SANDBOX_RUNNING;
    sandbox->pause_reason = NULL;
    guest_clock_check(&sandbox->guest.clock);
    return 0;
}

static void machine_logged(struct machine_events *events, const char *text, size_t size)
{
    log_append(&SANDBOX_OF(events, machine_events)->log, text, size);
}

static void machine_ended(struct machine_events *events, const struct error *reason)
{
    sandbox_fail(SANDBOX_OF(events, machine_events), reason);
}

/* A snapshot that was refused has done its part too: the disk boots without it. */
static void memory_loaded(struct machine_events *events)
{
    struct sandbox *sandbox = SANDBOX_OF(events, machine_events);
    const struct machine_status *status = machine_status(sandbox->machine);
    struct error err;

    if (state_drop_memory(sandbox->dir, &err) < 0 || machine_resume(sandbox->machine, &err) < 0)
        sandbox_fail(sandbox, &err);
    sandbox->is_resumed = status->restored;
    if (status->refusal)
        announce_notice(sandbox, NOTICE_MEMORY,
                        "%s boots from its disk, without its saved memory: %s", sandbox->name,
                        status->refusal);
}

static void disk_filled(struct machine_events *events)
{
    static const char reason[] = "the host's disk is full: make room, then `agentvm-kvm resume`";
    struct sandbox *sandbox = SANDBOX_OF(events, machine_events);
    struct error err;

    if (sandbox->state == SANDBOX_STARTING) {
        error_set(&err, "the host's disk is full");
        sandbox_fail(sandbox, &err);
    }
    if (sandbox->state == SANDBOX_RUNNING && sandbox_pause(sandbox, reason, &err) == 0)
        announce_notice(sandbox, NOTICE_DISK_FULL, "%s is paused: %s", sandbox->name, reason);
}

static void file_server_asks(struct event_watch *watch, unsigned events)
{
    struct sandbox *sandbox = SANDBOX_OF(watch, file_server);
    struct error err;

    if (events & EPOLLHUP) /* the machine reports the device process's end */
        return events_unwatch(watch);
    if (shares_channel_ready(sandbox->shares, &err) < 0)
        sandbox_fail(sandbox, &err);

    enum notice_topic topic;
    const char *notice = shares_notice(sandbox->shares, &topic);
    if (notice)
        announce_notice(sandbox, topic, "%s", notice);
    refit_hear_server(sandbox);
}

static int start_machine(struct sandbox *sandbox, int disk, const int channels[CHANNELS],
                         struct error *err)
{
    AUTO_CLOSE int memory = openat(sandbox->dir, STATE_MEMORY, O_RDONLY | O_CLOEXEC);
    if (memory < 0 && errno != ENOENT)
        return error_errno(err, "cannot open the suspended guest's memory");

    struct machine_config config = {
        .spec = sandbox->first_spec,
        .snapshot = memory >= 0 ? &memory : NULL,
        .shape = shares_fingerprint(sandbox->shares),
        .image = sandbox->image.fd,
        .disk = disk,
        .throwaway = !sandbox->kept,
        .fs = channels[FS],
        .net = channels[NET],
        .vsock = channels[VSOCK],
    };
    sandbox->machine_events = (struct machine_events){.logged = machine_logged,
                                                      .ended = machine_ended,
                                                      .loaded = memory_loaded,
                                                      .disk_full = disk_filled};
    if (!(sandbox->machine = machine_start(&config, &sandbox->machine_events, err)))
        return -1;
    sandbox_mention_emulation(sandbox);
    return 0;
}

void sandbox_mention_emulation(struct sandbox *sandbox)
{
    const struct machine_status *status = machine_status(sandbox->machine);
    const struct options *flags = sandbox->record->layers.of[LAYER_FLAGS];

    if (status->emulated && flags && flags->spec.idle)
        announce_notice(sandbox, NOTICE_EMULATION,
                        "--idle needs KVM: an emulated sandbox runs until it is stopped");
    if (status->why_not)
        announce_notice(sandbox, NOTICE_EMULATION, "emulating the processor, which is slow: %s",
                        status->why_not);
}

int sandbox_boot(struct sandbox *sandbox, int disk, struct error *err)
{
    AUTO_CLOSE_LIST struct fd_list theirs = {0};
    int ours[CHANNELS];

    sandbox->state = SANDBOX_STARTING;
    sandbox->is_resumed = false;
    sandbox->started = time(NULL);
    for (int i = 0; i < CHANNELS; i++) {
        int ends[2];

        if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
            return error_errno(err, "cannot make a channel to the devices");
        ours[i] = ends[0];
        theirs.fds[theirs.count++] = ends[1];
    }
    if (sandbox->spare.is_waiting)
        sandbox->spare.net_channel = ours[NET];
    else
        network_attach(sandbox->network, ours[NET]);
    if (start_machine(sandbox, disk, theirs.fds, err) < 0)
        return -1;
    fd_list_close(&theirs); /* or sending to a device process that has died could block */
    if (shares_open_stores(sandbox->shares, state_path(&sandbox->pool, sandbox->name, err), err) <
            0 ||
        shares_open_history(sandbox->shares, sandbox->name, err) < 0 ||
        shares_serve(sandbox->shares, ours[FS], err) < 0)
        return -1;
    shares_set_server(sandbox->shares, machine_status(sandbox->machine)->devices);
    sandbox->file_server.ready = file_server_asks;
    events_watch(&sandbox->file_server, ours[FS], EPOLLIN);
    vsock_open(&sandbox->vsock, ours[VSOCK]);
    guest_expect(sandbox);
    return 0;
}

void sandbox_configured(struct sandbox *sandbox)
{
    const struct machine_status *machine = machine_status(sandbox->machine);
    struct phases *phases = &sandbox->phases;

    phases->spawned = machine->spawned;
    phases->built = machine->built;
    phases->entered = machine->entered;
    phases->restored = machine->restored ? machine->entered : 0;
    phases->configured = clock_ns();
    if (sandbox->state != SANDBOX_STARTING || sandbox->spare.is_rehearsing)
        return;
    if (sandbox->spare.is_waiting && !sandbox->spare.has_rehearsed)
        return spare_rehearse(sandbox);
    if (sandbox->spare.is_waiting)
        return startup_answer_waiters(sandbox);
    network_begin(sandbox->network);
    startup_finish(sandbox);
}
