/* Watches a running machine. Any of its processes may have fallen to the guest. */
#include "supervisor/machine.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/limits.h"
#include "base/text.h"
#include "proto/devices.h"
#include "supervisor/machine_disk.h"
#include "supervisor/machine_launch.h"
#include "supervisor/machine_log.h"
#include "supervisor/machine_working_set.h"

#define LOG_READ_SIZE (64 * KIB) /* all that a pipe holds */

struct machine {
    struct machine_events *events;
    struct machine_launch launch;
    struct machine_status status;
    struct machine_log console, messages;
    struct event_watch vmm_watch, devices_watch, net_watch, console_watch, messages_watch;
    struct error refusal;
    struct machine_saver *saver, start_saver;
    bool has_snapshot, started;
    bool awaits_ready;  /* true once at most: a later claim would poison the cache */
    int start_snapshot; /* while the VMM writes it */
};

static void read_stream(struct machine *machine, struct event_watch *watch, struct machine_log *log)
{
    static char text[LOG_READ_SIZE]; /* on the stack, each page would be faulted in */
    ssize_t size = read(watch->fd, text, sizeof(text));

    if (size == 0)
        events_unwatch(watch);
    if (size <= 0)
        return;
    machine_log_add(log, text, (size_t)size);
    machine->events->logged(machine->events, text, (size_t)size);
}

static void console_ready(struct event_watch *watch, unsigned events)
{
    struct machine *machine = container_of(watch, struct machine, console_watch);

    (void)events;
    read_stream(machine, watch, &machine->console);
}

static void messages_ready(struct event_watch *watch, unsigned events)
{
    struct machine *machine = container_of(watch, struct machine, messages_watch);

    (void)events;
    read_stream(machine, watch, &machine->messages);
}

static void read_log(struct machine *machine)
{
    console_ready(&machine->console_watch, EPOLLIN);
    messages_ready(&machine->messages_watch, EPOLLIN);
}

static void stop_watching(struct machine *machine)
{
    events_unwatch(&machine->vmm_watch);
    events_unwatch(&machine->devices_watch);
    events_unwatch(&machine->net_watch);
    events_unwatch(&machine->console_watch);
    events_unwatch(&machine->messages_watch);
}

static void end(struct machine *machine, bool powered_off, const struct error *reason)
{
    /* The snapshot may be to blame, and is cheap to make again. */
    if (!powered_off && machine->launch.cache.dir >= 0)
        machine_cache_remove(&machine->launch.cache);
    stop_watching(machine);
    machine->events->ended(machine->events, reason);
}

static void end_by_reset(struct machine *machine)
{
    const struct machine_log *log = &machine->console;
    struct error reason;

    read_log(machine);
    if (log->panic[0])
        error_format(&reason, 0, "the guest's kernel panicked: %s%s%s", log->panic,
                     log->before_panic[0] ? ", after: " : "", log->before_panic);
    else
        error_format(&reason, 0, "the guest shut down, or tried to reboot");
    end(machine, !log->panic[0], &reason);
}

/* It has closed its socket. The signal keeps the wait short, and changes no earlier status. */
static int reap(struct machine_process *process)
{
    int status = 0;

    kill(process->pid, SIGKILL);
    waitpid(process->pid, &status, 0);
    process->pid = 0;
    return status;
}

static void end_by_exit(struct machine *machine, const char *name, int status)
{
    struct error reason;

    read_log(machine);
    if (WIFSIGNALED(status))
        error_format(&reason, 0, "%s was killed by signal %d (%s)", name, WTERMSIG(status),
                     strsignal(WTERMSIG(status)));
    else if (machine->messages.complaint[0])
        error_format(&reason, 0, "%s", machine->messages.complaint);
    else
        error_format(&reason, 0, "%s ended with status %d", name, WEXITSTATUS(status));
    if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL)
        limits_blame(&reason, true);
    end(machine, false, &reason);
}

static int ask_vmm(struct machine *machine, struct vmm_request request, const int *file,
                   struct error *err)
{
    int socket = machine->launch.vmm.socket;

    if (fd_send(socket, &request, sizeof(request), file, file ? 1 : 0, MSG_DONTWAIT) < 0)
        return error_errno(err, "cannot reach the VMM");
    return 0;
}

int machine_save(struct machine *machine, int file, uint64_t shape, struct machine_saver *saver,
                 struct error *err)
{
    if (ask_vmm(machine, (struct vmm_request){VMM_SAVE, shape}, &file, err) < 0)
        return -1;
    machine->saver = saver;
    return 0;
}

static void log_not_kept(struct machine *machine, const char *what, const struct error *failure)
{
    AUTO_FREE char *line = must_format("no %s was kept: %s\n", what, failure->text);

    machine->events->logged(machine->events, line, strlen(line));
}

void machine_record_working_set(struct machine *machine)
{
    const struct machine_launch *launch = &machine->launch;
    struct error err;
    AUTO_CLOSE int file = machine_cache_begin(&launch->working_set, &err);

    machine_cache_remove(&launch->working_set); /* one that was damaged */
    if (file < 0 ||
        machine_working_set_write(launch->vmm.pid, launch->start_snapshot, file, &err) < 0 ||
        machine_cache_store(&launch->working_set, file, &err) < 0)
        log_not_kept(machine, "working set", &err);
}

static int keep_start_snapshot(struct machine *machine, struct error *err)
{
    const struct machine_launch *launch = &machine->launch;

    if (launch->new_disk >= 0 && machine_disk_check_new(launch->new_disk, err) < 0)
        return -1;
    machine_cache_make_room(&launch->cache);
    return machine_cache_store(&launch->cache, machine->start_snapshot, err);
}

/* A run whose snapshot cannot be kept goes on all the same. */
static void finish_start_snapshot(struct machine_saver *saver, const struct error *failure)
{
    struct machine *machine = container_of(saver, struct machine, start_saver);
    struct error err;

    if (!failure && keep_start_snapshot(machine, &err) < 0)
        failure = &err;
    if (failure)
        log_not_kept(machine, "start snapshot", failure);
    fd_close(&machine->start_snapshot);
    fd_close(&machine->launch.new_disk);
    ask_vmm(machine, (struct vmm_request){.kind = VMM_RESUME}, NULL, &err);
}

static void begin_start_snapshot(struct machine *machine)
{
    struct error err;

    machine->awaits_ready = false;
    machine->start_saver.done = finish_start_snapshot;
    machine->start_snapshot = machine_cache_begin(&machine->launch.cache, &err);
    if (machine->start_snapshot < 0 ||
        machine_save(machine, machine->start_snapshot, 0, &machine->start_saver, &err) < 0)
        finish_start_snapshot(&machine->start_saver, &err);
}

static void note_start(struct machine *machine, const struct vmm_event *event,
                       const struct error *said)
{
    bool uses_cache = machine->launch.cache.dir >= 0;

    machine->started = true;
    machine->status.restored = event->kind == VMM_RESTORED;
    machine->status.lacks_working_set =
        machine->status.restored && machine->launch.lacks_working_set;
    machine->status.built = event->built;
    machine->status.entered = event->sent;
    machine->awaits_ready = uses_cache && !machine->status.restored;
    if (!machine->awaits_ready)
        fd_close(&machine->launch.new_disk);
    machine_launch_settle(&machine->launch);
    if (!machine->refusal.text[0])
        machine->refusal = *said;
    if (!uses_cache && machine->refusal.text[0])
        machine->status.refusal = machine->refusal.text;
    if (machine->has_snapshot)
        machine->events->loaded(machine->events);
}

/* A VM that has taken a part of a snapshot cannot be made new again, so its VMM is replaced. */
static void boot_instead(struct machine *machine, const struct error *refusal)
{
    struct machine_launch *launch = &machine->launch;
    struct error err;

    machine->refusal = *refusal;
    events_unwatch(&machine->vmm_watch);
    reap(&launch->vmm);
    if (machine_launch_without_snapshot(launch, &err) < 0)
        return end(machine, false, &err);
    events_watch(&machine->vmm_watch, launch->vmm.socket, EPOLLIN);
}

static void note_save(struct machine *machine, const struct error *failure)
{
    struct machine_saver *saver = machine->saver;

    machine->saver = NULL;
    if (saver)
        saver->done(saver, failure);
}

static void handle_event(struct machine *machine, const struct vmm_event *event)
{
    struct error said = {0};

    text_escape(said.text, sizeof(said.text), event->text,
                strnlen(event->text, sizeof(event->text)));
    switch (event->kind) {
    case VMM_BOOTED:
    case VMM_RESTORED:
        if (!machine->started)
            note_start(machine, event, &said);
        return;
    case VMM_READY:
        if (machine->awaits_ready)
            begin_start_snapshot(machine);
        return;
    case VMM_SAVED:
    case VMM_NOT_SAVED:
        return note_save(machine, event->kind == VMM_SAVED ? NULL : &said);
    case VMM_RESET:
        return end_by_reset(machine);
    case VMM_STATE_REFUSED:
        if (machine->launch.vmm_fds[VMM_FD_SNAPSHOT] >= 0) /* not once a guest has run */
            return boot_instead(machine, &said);
        break;
    case VMM_BAD_KERNEL:
        error_prepend(&said, "cannot boot the kernel %s", machine->launch.kernel);
        break;
    case VMM_BAD_SNAPSHOT:
        error_prepend(&said, machine->has_snapshot
                                 ? "cannot restore the memory (`agentvm-kvm stop` drops it)"
                                 : "cannot restore the start snapshot");
        break;
    default:
        break;
    }
    end(machine, false, &said);
}

/* A device process ends quietly when the VMM does, which then has the reason. */
static bool ended_by(struct machine *machine, struct machine_process *devices,
                     struct event_watch *watch)
{
    struct devices_report report;
    ssize_t size = fd_receive(devices->socket, &report, sizeof(report), NULL, MSG_DONTWAIT);

    if (size == sizeof(report) && report.event == DEVICES_DISK_FULL && machine->events->disk_full)
        machine->events->disk_full(machine->events);
    if (size != 0 || !devices->pid)
        return false;

    int status = reap(devices);
    events_unwatch(watch);
    if (status)
        end_by_exit(machine, devices->name, status);
    return status;
}

static bool ended_by_devices(struct machine *machine)
{
    return ended_by(machine, &machine->launch.devices, &machine->devices_watch) ||
           ended_by(machine, &machine->launch.net, &machine->net_watch);
}

static void devices_ready(struct event_watch *watch, unsigned events)
{
    (void)events;
    ended_by_devices(container_of(watch, struct machine, devices_watch));
}

static void net_ready(struct event_watch *watch, unsigned events)
{
    (void)events;
    ended_by_devices(container_of(watch, struct machine, net_watch));
}

static void vmm_ready(struct event_watch *watch, unsigned events)
{
    struct machine *machine = container_of(watch, struct machine, vmm_watch);
    struct machine_process *vmm = &machine->launch.vmm;
    struct vmm_event event;
    ssize_t size = fd_receive(vmm->socket, &event, sizeof(event), NULL, MSG_DONTWAIT);
    bool whole = size == sizeof(event);

    (void)events;
    if (size < 0 && errno == EAGAIN)
        return;
    if ((!whole || event.kind > VMM_RESET) && ended_by_devices(machine))
        return;
    if (whole)
        return handle_event(machine, &event);

    int status = reap(vmm);
    if (status == 0 && machine->status.emulated)
        end_by_reset(machine);
    else
        end_by_exit(machine, machine->status.emulated ? VMM_EMULATOR : vmm->name, status);
}

struct machine *machine_start(const struct machine_config *config, struct machine_events *events,
                              struct error *err)
{
    struct machine *machine = must_alloc(sizeof(*machine));
    struct machine_launch *launch = &machine->launch;

    machine->start_snapshot = -1;
    if (machine_launch(launch, config, err) < 0) {
        machine_kill(machine);
        return NULL;
    }
    machine->events = events;
    machine->has_snapshot = config->snapshot;
    machine->status = (struct machine_status){
        .emulated = launch->emulated,
        .why_not = launch->why_not.text[0] ? launch->why_not.text : NULL,
        .devices = launch->devices.pid,
        .spawned = clock_ns(),
    };
    machine->vmm_watch.ready = vmm_ready;
    machine->devices_watch.ready = devices_ready;
    machine->net_watch.ready = net_ready;
    machine->console_watch.ready = console_ready;
    machine->messages_watch.ready = messages_ready;
    events_watch(&machine->vmm_watch, launch->vmm.socket, EPOLLIN);
    events_watch(&machine->devices_watch, launch->devices.socket, EPOLLIN);
    events_watch(&machine->net_watch, launch->net.socket, EPOLLIN);
    events_watch(&machine->console_watch, launch->console, EPOLLIN);
    events_watch(&machine->messages_watch, launch->messages, EPOLLIN);
    return machine;
}

const struct machine_status *machine_status(const struct machine *machine)
{
    return &machine->status;
}

static int set_paused(struct machine *machine, bool paused, struct error *err)
{
    if (!machine->launch.vmm.pid)
        return error_set(err, "the machine has ended");
    if (!machine->status.emulated)
        return ask_vmm(machine, (struct vmm_request){.kind = paused ? VMM_PAUSE : VMM_RESUME}, NULL,
                       err);
    if (kill(machine->launch.vmm.pid, paused ? SIGSTOP : SIGCONT) < 0)
        return error_errno(err, "cannot signal the emulator");
    return 0;
}

int machine_pause(struct machine *machine, struct error *err)
{
    return set_paused(machine, true, err);
}

int machine_resume(struct machine *machine, struct error *err)
{
    return set_paused(machine, false, err);
}

uint64_t machine_cpu_time(const struct machine *machine)
{
    struct timespec used = {0};
    clockid_t clock;

    if (clock_getcpuclockid(machine->launch.vmm.pid, &clock) == 0)
        clock_gettime(clock, &used);
    return (uint64_t)used.tv_sec * NS_PER_S + (uint64_t)used.tv_nsec;
}

void machine_kill(struct machine *machine)
{
    stop_watching(machine);
    machine_launch_end(&machine->launch);
    fd_close(&machine->start_snapshot);
    free(machine);
}

void machine_kill_and_wait(struct machine *machine)
{
    if (machine->launch.devices.pid)
        reap(&machine->launch.devices);
    if (machine->launch.net.pid)
        reap(&machine->launch.net);
    reap(&machine->launch.vmm);
    machine_kill(machine);
}
