#include "guest-init/namespaces.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"

static pid_t first;
static int handle = -1; /* its pidfd */

pid_t namespaces_fork(int cgroup, bool is_first)
{
    uint64_t own = CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_PIDFD;
    struct clone_args arguments = {.flags = CLONE_INTO_CGROUP | (is_first ? own : 0),
                                   .pidfd = (uintptr_t)&handle,
                                   .exit_signal = SIGCHLD,
                                   .cgroup = (uint64_t)cgroup};
    pid_t pid = cgroup < 0 ? -1 : (pid_t)syscall(SYS_clone3, &arguments, sizeof(arguments));

    if (pid > 0 && is_first) {
        first = pid;
        setns(handle, CLONE_NEWPID); /* which is only where init's children are born */
    }
    return pid;
}

int namespaces_join(struct error *err)
{
    if (first && setns(handle, CLONE_NEWNS | CLONE_NEWCGROUP) < 0)
        return error_errno(err, "cannot join the first process");
    return 0;
}

pid_t namespaces_first(void)
{
    return first;
}

int namespaces_open_cgroup(void)
{
    AUTO_FREE char *listing = must_format("/proc/%d/cgroup", first);
    AUTO_FREE char *text = file_read(AT_FDCWD, listing, 64 * KIB, NULL, &(struct error){0});
    const char *line = text ? strstr(text, "0::/") : NULL;

    if (!line)
        return -1;
    line += strlen("0::");

    AUTO_FREE char *path = must_format("/sys/fs/cgroup%.*s", (int)strcspn(line, "\n"), line);
    return open(path, O_PATH | O_CLOEXEC);
}

/* From inside, -1 is all but the first and the sender. */
void namespaces_signal_all(int signal)
{
    if (!first)
        return;
    if (fork() == 0) {
        kill(-1, signal);
        kill(1, signal);
        _exit(EXIT_SUCCESS);
    }
    if (signal == SIGKILL || signal == SIGSTOP) /* the first takes these only from outside */
        kill(first, signal);
}
