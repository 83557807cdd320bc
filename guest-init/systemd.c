/* systemd's CONTAINER_INTERFACE document says what it expects of whoever starts it. */
#include "guest-init/systemd.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/events.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/log.h"
#include "guest-init/namespaces.h"

#define CGROUPS "/sys/fs/cgroup"
#define SYSTEMD_CGROUP CGROUPS "/systemd"
#define NOTIFY_NAME "agentvm/systemd" /* an abstract socket */
#define BOOT_PATIENCE_MS 90000        /* then commands run, so that a hung unit can be mended */
#define SIGNAL_POWER_OFF (SIGRTMIN + 4)
#define PLAIN (MS_NOSUID | MS_NODEV | MS_NOEXEC)

static const char *const programs[] = {"/usr/lib/systemd/systemd", "/lib/systemd/systemd"};

static pid_t systemd;
static struct event_watch notices = {.fd = -1}; /* open while it boots */
static struct event_timer patience;
static void (*after_boot)(void);

static void end_boot(void)
{
    events_unwatch(&notices);
    fd_close(&notices.fd);
    events_stop_timer(&patience);
    if (after_boot)
        TAKE(after_boot)();
}

static void notice_came(struct event_watch *watch, unsigned events)
{
    char text[1024] = "";

    (void)events;
    if (recv(watch->fd, text, sizeof(text) - 1, 0) > 0 && strstr(text, "READY=1"))
        end_boot();
}

static void patience_ended(struct event_timer *timer)
{
    (void)timer;
    log_line("systemd is still booting: `systemctl list-jobs` shows what it waits for");
    end_boot();
}

static int listen_for_notices(struct error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = "\0" NOTIFY_NAME};
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (bind(fd, (struct sockaddr *)&address,
             offsetof(struct sockaddr_un, sun_path) + sizeof(NOTIFY_NAME)) < 0)
        return error_errno(err, "cannot listen to systemd");
    notices.ready = notice_came;
    events_watch(&notices, fd_take(&fd), EPOLLIN);
    patience.expired = patience_ended;
    events_start_timer(&patience, BOOT_PATIENCE_MS);
    return 0;
}

static int mount_anew(const char *type, const char *target)
{
    return umount2(target, MNT_DETACH) < 0 ? -1 : mount(type, target, type, PLAIN, NULL);
}

/* Init's later mounts arrive here, and none goes back. The console is the log: it takes no login.
 */
__attribute__((noreturn)) static void become_systemd(const char *program)
{
    sigset_t none;

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    setsid();
    if (mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0 &&
        mount(NULL, "/", NULL, MS_REC | MS_SHARED, NULL) == 0 && mount_anew("proc", "/proc") == 0 &&
        mount_anew("cgroup2", CGROUPS) == 0)
        execle(program, program, "systemd.mask=console-getty.service", NULL,
               WORDS("container=agentvm-kvm", "NOTIFY_SOCKET=@" NOTIFY_NAME));
    log_line("cannot run %s: %s", program, strerror(errno));
    _exit(EXIT_FAILURE);
}

static const char *find_program(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
        if (access(programs[i], X_OK) == 0)
            return programs[i];
    return NULL;
}

/* With every controller that the kernel has. Returns its descriptor, or fails with errno. */
static int make_cgroup(void)
{
    AUTO_FREE char *controllers =
        file_read(AT_FDCWD, CGROUPS "/cgroup.controllers", KIB, NULL, &(struct error){0});

    for (char *rest = controllers, *name; rest && (name = strtok_r(rest, " \n", &rest));) {
        AUTO_FREE char *order = must_format("+%s", name);

        if (file_set(AT_FDCWD, CGROUPS "/cgroup.subtree_control", order) < 0)
            return -1;
    }
    return mkdir(SYSTEMD_CGROUP, 0755) < 0 ? -1 : open(SYSTEMD_CGROUP, O_PATH | O_CLOEXEC);
}

int systemd_start(struct error *err)
{
    const char *program = find_program();

    if (!program)
        return error_set(err, "--systemd: the image has no systemd. Start a kept sandbox with "
                              "--systemd=no, and install the packages systemd and dbus");

    AUTO_CLOSE int cgroup = make_cgroup();
    if (cgroup < 0 || mount(NULL, "/", NULL, MS_REC | MS_SHARED, NULL) < 0)
        return error_errno(err, "cannot prepare for systemd");
    if (listen_for_notices(err) < 0)
        return -1;
    systemd = namespaces_fork(cgroup, true);
    if (systemd == 0)
        become_systemd(program);
    return systemd < 0 ? error_errno(err, "cannot start systemd") : 0;
}

const char *systemd_cgroup(void)
{
    return systemd_is_running() ? SYSTEMD_CGROUP : CGROUPS;
}

bool systemd_is_running(void)
{
    return systemd > 0;
}

void systemd_after_boot(void (*then)(void))
{
    if (notices.fd < 0)
        then();
    else
        after_boot = then;
}

void systemd_power_off(void)
{
    kill(systemd, SIGNAL_POWER_OFF);
}

bool systemd_reaped(pid_t pid)
{
    if (pid != systemd)
        return false;
    systemd = 0;
    return true;
}
