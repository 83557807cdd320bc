#include "oci/detach.h"

#include <fcntl.h>
#include <libgen.h>
#include <linux/sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <termios.h>

#include "base/fd.h"
#include "base/paths.h"
#include "base/spawn.h"
#include "oci/attend.h"

/* Through its directory, as the path may be too long for an address. */
static int send_master(const char *path, int master)
{
    AUTO_FREE char *copy = must_format("%s", path);
    AUTO_CLOSE int directory = open(dirname(copy), O_PATH | O_CLOEXEC);
    AUTO_CLOSE int console = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path, sizeof(address.sun_path), "%s/%s", fd_path(directory).text,
             paths_name(path));
    if (directory < 0 || connect(console, (struct sockaddr *)&address, sizeof(address)) < 0)
        return -1;
    return fd_send(console, "/dev/ptmx", strlen("/dev/ptmx"), &master, 1, 0);
}

/* It is raw from the start, since the guest's terminal does the editing and the echo. */
static int open_terminal(const char *console_socket, const struct terminal *terminal,
                         struct error *err)
{
    AUTO_CLOSE int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    AUTO_CLOSE int slave =
        unlockpt(master) < 0 ? -1 : ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    struct winsize size = {.ws_row = (uint16_t)terminal->rows,
                           .ws_col = (uint16_t)terminal->columns};
    struct termios modes;

    if (slave < 0 || tcgetattr(slave, &modes) < 0)
        return error_errno(err, "cannot make a terminal");
    cfmakeraw(&modes);
    tcsetattr(slave, TCSANOW, &modes);
    ioctl(slave, TIOCSWINSZ, &size);
    if (send_master(console_socket, master) < 0)
        return error_errno(err, "cannot send the terminal to %s", console_socket);
    return fd_take(&slave);
}

/* Moving it there later would wait for an RCU grace period. */
static pid_t fork_into(int cgroup)
{
    struct clone_args arguments = {
        .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = (uint64_t)cgroup};

    return cgroup < 0 ? fork() : (pid_t)syscall(SYS_clone3, &arguments, sizeof(arguments));
}

__attribute__((noreturn)) static void stay(struct detachment *detachment, int terminal, int report)
{
    struct error failure = {0};

    attend_block_signals();
    setsid();
    if (terminal >= 0) {
        ioctl(terminal, TIOCSCTTY, 0);
        for (int fd = 0; fd <= STDERR_FILENO; fd++)
            dup2(terminal, fd);
        close(terminal);
    }
    if (detachment->prepare(detachment, &failure) < 0) {
        fd_write_all(report, &failure, sizeof(failure));
        _exit(EXIT_FAILURE);
    }
    fd_write_all(report, "", 1);
    close(report);
    _exit(detachment->serve(detachment));
}

pid_t detach(const struct invocation *invocation, struct detachment *detachment, struct error *err)
{
    const struct terminal *wanted = detachment->terminal;
    int ends[2];

    if (!wanted != !invocation->console_socket)
        return error_usage(err, wanted ? "a process with a terminal needs --console-socket"
                                       : "--console-socket is for a process with a terminal");

    AUTO_CLOSE int terminal = wanted ? open_terminal(invocation->console_socket, wanted, err) : -1;
    if (wanted && terminal < 0)
        return -1;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot make a pipe");

    AUTO_CLOSE int report = ends[0];
    pid_t pid = fork_into(detachment->cgroup);
    if (pid == 0)
        stay(detachment, terminal, ends[1]);
    if (pid < 0)
        error_errno(err, "cannot start a process%s",
                    detachment->cgroup < 0 ? "" : " in the container's cgroup");
    close(ends[1]);

    ssize_t told = pid < 0 ? 0 : fd_read_all(report, err, sizeof(*err));
    if (told == 1 || pid < 0)
        return pid;

    int status = spawn_wait(pid);
    return told == sizeof(*err)
               ? -1
               : error_set(err, "its process on the host ended early, with status %d", status);
}

/* It appears whole, since an engine may be watching for it. */
int detach_tell_pid(const struct invocation *invocation, pid_t pid, struct error *err)
{
    if (!invocation->pid_file)
        return 0;

    AUTO_FREE char *draft = must_format("%s.draft", invocation->pid_file);
    AUTO_CLOSE int file = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    if (file < 0 || dprintf(file, "%d", pid) < 0 || rename(draft, invocation->pid_file) < 0)
        return error_errno(err, "cannot write %s", invocation->pid_file);
    return 0;
}
