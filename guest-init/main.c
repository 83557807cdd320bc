/*
 * The guest's PID 1. It comes in the initramfs, so an image needs no program of its own. Up to its
 * ready point it does only what all sandboxes of an image share; the rest comes over the link.
 */
#include <fcntl.h>
#include <linux/vm_sockets.h>
#include <signal.h>
#include <string.h>
#include <sys/reboot.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"
#include "guest-init/clock.h"
#include "guest-init/commands.h"
#include "guest-init/configure.h"
#include "guest-init/defaults.h"
#include "guest-init/jobs.h"
#include "guest-init/network.h"
#include "guest-init/ready.h"
#include "guest-init/root.h"
#include "guest-init/shares.h"
#include "guest-init/systemd.h"
#include "proto/link.h"
#include "proto/status.h"
#include "proto/vsock.h"

#define FILES_MAX (1024 * 1024)
#define FILES_DEFAULT 65536 /* programs that walk all possible descriptors choke on the maximum */
#define TERM_GRACE_MS 5000
#define KILL_GRACE_MS 1000

static struct link supervisor;
static struct event_timer grace;
static bool shutdown_was_asked; /* or else systemd has ended by itself */
static enum {
    RUNNING,
    STOPPING_SERVICES,
    TERMINATING,
    KILLING,
    HALTED
} phase;

/* The end of init is a kernel panic, which the host reports with these last words. */
__attribute__((noreturn)) static void fail(const struct error *err)
{
    log_line("%s", err->text);
    exit(EXIT_FAILURE);
}

static void advance_shutdown(struct event_timer *timer)
{
    if (phase == RUNNING && systemd_is_running()) {
        systemd_power_off();
        events_start_timer(timer, LINK_SERVICES_GRACE_MS);
        phase = STOPPING_SERVICES;
    } else if (phase == RUNNING || phase == STOPPING_SERVICES) {
        kill(-1, SIGTERM);
        commands_hang_up(); /* interactive shells ignore that */
        kill(-1, SIGCONT);
        events_start_timer(timer, TERM_GRACE_MS);
        phase = TERMINATING;
    } else if (phase == TERMINATING) {
        kill(-1, SIGKILL);
        events_start_timer(timer, KILL_GRACE_MS);
        phase = KILLING;
    } else if (phase == KILLING) {
        root_leave();
        if (!shutdown_was_asked)
            reboot(RB_AUTOBOOT); /* which ends the machine */
        link_send(&supervisor, (struct link_header){.kind = LINK_HALTED}, NULL);
        phase = HALTED;
    }
}

static void reap(void)
{
    int status;
    pid_t pid;

    while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0) {
        if (WIFSTOPPED(status))
            commands_stopped(pid);
        else if (!systemd_reaped(pid))
            commands_reaped(pid, status);
        else if (phase < TERMINATING)
            advance_shutdown(&grace);
    }
    while (pid < 0 && (phase == TERMINATING || phase == KILLING)) /* no child is left */
        advance_shutdown(&grace);
}

static void child_ended(struct event_watch *watch, unsigned events)
{
    struct signalfd_siginfo info;

    (void)events;
    if (read(watch->fd, &info, sizeof(info)) > 0)
        reap();
}

static void tell_ready(void)
{
    link_send(&supervisor, (struct link_header){.kind = LINK_READY}, NULL);
}

static void apply_configuration(const struct link_frame *frame)
{
    json_auto_t *configuration = json_loadb(frame->payload, frame->header.length, 0, NULL);
    struct error err;

    if (configure(configuration, &err) == 0)
        systemd_after_boot(tell_ready);
    else
        link_send(&supervisor,
                  (struct link_header){LINK_FAILED, STATUS_OUR_FAILURE, 0, strlen(err.text)},
                  err.text);
}

static void refit(const struct link_frame *frame)
{
    json_auto_t *change = json_loadb(frame->payload, frame->header.length, 0, NULL);
    struct error err;
    bool is_done = network_configure(json_object_get(change, "network"), &err) == 0 &&
                   shares_refit(change, &err) == 0;

    link_send(&supervisor,
              (struct link_header){.kind = LINK_REFIT, .length = is_done ? 0 : strlen(err.text)},
              err.text);
}

static void shift_clock_and_tell(int64_t shift)
{
    clock_shift(shift);

    uint64_t now = clock_wall_ns();
    link_send(&supervisor, (struct link_header){.kind = LINK_CLOCK, .length = sizeof(now)}, &now);
}

static void frame_came(struct link *link, const struct link_frame *frame)
{
    int64_t shift;

    if (frame->header.handle) {
        commands_receive(link, frame);
    } else if (frame->header.kind == LINK_CONFIGURE) {
        apply_configuration(frame);
        commands_tell_endings(link);
    } else if (frame->header.kind == LINK_CLOCK && link_payload(frame, &shift, sizeof(shift))) {
        shift_clock_and_tell(shift);
    } else if (frame->header.kind == LINK_REFIT) {
        refit(frame);
    } else if (frame->header.kind == LINK_JOBS) {
        bool pending = commands_have_timeout() || jobs_are_pending(shares_device());

        link_send(link, (struct link_header){.kind = LINK_JOBS, .detail = pending}, NULL);
    } else if (frame->header.kind == LINK_SHUTDOWN) {
        shutdown_was_asked = true;
        advance_shutdown(&grace);
        reap();
    }
}

static void connect_link(struct link *link)
{
    struct sockaddr_vm host = {
        .svm_family = AF_VSOCK, .svm_cid = VMADDR_CID_HOST, .svm_port = VSOCK_PORT_LINK};
    struct error err;

    commands_detach_all();
    for (;;) {
        AUTO_CLOSE int fd = socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC, 0);

        if (fd >= 0 && connect(fd, (struct sockaddr *)&host, sizeof(host)) == 0) {
            fcntl(fd, F_SETFL, O_NONBLOCK);
            return link_open(link, fd_take(&fd));
        }
        if (errno != ETIMEDOUT) { /* a busy host may take longer than vsock's two seconds */
            error_errno(&err, "cannot reach the supervisor");
            fail(&err);
        }
    }
}

static void watch_children(void)
{
    static struct event_watch children = {.ready = child_ended};
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    events_watch(&children, signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC), EPOLLIN);
}

int main(void)
{
    struct error err;

    if (getpid() != 1) {
        log_line("this program runs only as a guest's first process");
        return EXIT_FAILURE;
    }
    umask(022);
    signal(SIGPIPE, SIG_IGN);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){FILES_DEFAULT, FILES_MAX});
    watch_children();
    grace.expired = advance_shutdown;
    supervisor =
        (struct link){.received = frame_came, .lost = connect_link, .frame_max = LINK_JSON_MAX};
    if (root_prepare(&err) < 0 || network_prepare(&err) < 0)
        fail(&err);
    defaults_apply();
    ready_pass();
    connect_link(&supervisor);
    for (;;)
        events_turn();
}
