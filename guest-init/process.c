#include "guest-init/process.h"

#include <dirent.h>
#include <fcntl.h>
#include <grp.h>
#include <pty.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "guest-init/container.h"
#include "guest-init/container_process.h"
#include "guest-init/environment.h"
#include "guest-init/leader.h"
#include "guest-init/namespaces.h"
#include "guest-init/root.h"
#include "guest-init/systemd.h"
#include "guest-init/tools.h"
#include "guest-init/user.h"
#include "proto/json.h"
#include "proto/status.h"

#define ARGUMENT_MAX (128 * KIB) /* Linux's MAX_ARG_STRLEN, with the NUL */
#define CGROUP "%s/command-%u"

struct start_failure {
    int status;
    struct error err;
};

/* The new process's side. */

/* A tool makes no exec that would close them, and would keep other commands from their ends. */
static void close_streams_of_init(void)
{
    DIR *open_files = opendir("/proc/self/fd");
    struct stat file;

    for (const struct dirent *entry; open_files && (entry = readdir(open_files));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);

        if (fd > STDERR_FILENO && fstat(fd, &file) == 0 && !S_ISDIR(file.st_mode))
            close(fd);
    }
    if (open_files)
        closedir(open_files);
}

/* The streams become the user's too, or /dev/stdout could not be opened. */
static int become(const struct user *user, struct error *err)
{
    for (int fd = 0; fd < 3 && user->uid; fd++)
        if (fchown(fd, user->uid, (gid_t)-1) < 0)
            return error_errno(err, "cannot give the streams to user %u", user->uid);
    if (setgroups(user->group_count, user->groups) < 0 || setgid(user->gid) < 0 ||
        setuid(user->uid) < 0)
        return error_errno(err, "cannot become user %u", user->uid);
    return 0;
}

static int enter_workdir(const json_t *request, const struct user *user, struct error *err)
{
    AUTO_FREE char *workdir = json_to_bytes(json_object_get(request, "workdir"));

    if (json_get_flag(request, "make-workdir") && root_make_dir(AT_FDCWD, workdir, err) < 0)
        return -1;
    /* With none given, the home directory, or else the root, where init is. */
    if (chdir(*workdir ? workdir : user->home) < 0 && *workdir)
        return error_errno(err, "cannot enter the directory %s", workdir);
    return 0;
}

/* Returns only on a failure. Most scripts are written for bash, which not every image has. */
static void execute_script(const char *script)
{
    if (strlen(script) >= ARGUMENT_MAX) {
        int file = memfd_create("script", 0);

        if (file < 0 || fd_write_all(file, script, strlen(script)) < 0)
            return;
        script = must_format(". %s", fd_path(file).text);
    }
    execlp("bash", "bash", "-c", script, NULL);
    execl("/bin/bash", "bash", "-c", script, NULL); /* the command may have a PATH of its own */
    execl("/bin/sh", "sh", "-c", script, NULL);
}

/* Returns only on a failure, with its status. */
static int execute(const json_t *request, int report, struct error *err)
{
    char **argv = json_to_vector(json_object_get(request, "argv"));
    tool_main *tool = json_get_flag(request, "tool") && *argv ? tools_find(*argv) : NULL;
    bool as_root = tool && !json_get_flag(request, "as-user");
    struct user user;

    if (namespaces_join(err) < 0)
        return STATUS_CANNOT_RUN;
    if (json_object_get(request, "privileges"))
        return container_process_execute(request, report, err);
    if (user_find(&user, as_root ? NULL : json_get_text(request, "user"), err) < 0 ||
        enter_workdir(request, &user, err) < 0 || become(&user, err) < 0)
        return STATUS_CANNOT_RUN;
    environment_set(request, &user);
    if (json_get_flag(request, "no-input")) /* only now, or it would have become the user's */
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    if (tool) {
        close(report);
        close_streams_of_init();
        exit(tool((int)json_array_size(json_object_get(request, "argv")), argv));
    }
    bool is_script = *argv && json_get_flag(request, "shell");
    if (is_script) {
        execute_script(*argv);
    } else if (*argv) {
        execvp(*argv, argv);
    } else {
        execl(user.shell, must_format("-%s", basename(user.shell)), NULL);
        execl("/bin/sh", "-sh", NULL);
    }
    error_errno(err, "cannot run %s", *argv && !is_script ? *argv : "a shell");
    return err->code == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
}

__attribute__((noreturn)) static void run_child(const json_t *request, const int streams[3],
                                                int report, bool is_leader)
{
    struct start_failure failure = {0};
    sigset_t none;

    setsid();
    for (int fd = 0; fd < 3; fd++)
        dup2(streams[fd] >= 0 ? streams[fd] : streams[0], fd);
    if (json_object_get(request, "terminal") &&
        (ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0 || (is_leader && leader_fork() < 0))) {
        error_errno(&failure.err, "the guest cannot start a process on a terminal");
        failure.status = STATUS_CANNOT_RUN;
    }
    signal(SIGPIPE, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    failure.status = failure.status ?: execute(request, report, &failure.err);
    fd_write_all(report, &failure, sizeof(failure));
    _exit(failure.status);
}

/* Init's side. */

static int open_pipes(int first, int ours[3], int theirs[3])
{
    for (int i = first; i < 3; i++) {
        int ends[2];

        if (pipe2(ends, O_CLOEXEC) < 0)
            return -1;
        ours[i] = ends[i == STDIN_FILENO];
        theirs[i] = ends[i != STDIN_FILENO];
        fcntl(ours[i], F_SETFL, O_NONBLOCK);
    }
    return 0;
}

static int open_terminal(const json_t *terminal, int ours[3], int theirs[3])
{
    struct winsize window = {.ws_row = (uint16_t)json_get_number(terminal, "rows"),
                             .ws_col = (uint16_t)json_get_number(terminal, "columns")};
    struct termios modes;

    ours[0] = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (ours[0] < 0 || unlockpt(ours[0]) < 0 || ioctl(ours[0], TIOCSWINSZ, &window) < 0 ||
        tcgetattr(ours[0], &modes) < 0)
        return -1;
    modes.c_iflag |= IUTF8;
    tcsetattr(ours[0], TCSANOW, &modes);
    ours[1] = fcntl(ours[0], F_DUPFD_CLOEXEC, 0);
    theirs[0] = ioctl(ours[0], TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (ours[1] < 0 || theirs[0] < 0)
        return -1;
    leader_prepare();
    return json_get_flag(terminal, "errors-apart") ? open_pipes(STDERR_FILENO, ours, theirs) : 0;
}

/* A container's processes all share its cgroup, as they would under runc. */
static int open_cgroup(const struct process *process)
{
    AUTO_FREE char *path = must_format(CGROUP, systemd_cgroup(), process->cgroup);

    if (process->is_contained)
        return container_open_cgroup();
    return mkdir(path, 0755) < 0 ? -1 : open(path, O_PATH | O_CLOEXEC);
}

int process_start(struct process *process, const json_t *request, struct error *err)
{
    static unsigned cgroups;
    const json_t *terminal = json_object_get(request, "terminal");
    AUTO_CLOSE_LIST struct fd_list theirs = {4, {-1, -1, -1, -1}};
    int report[2];

    *process = (struct process){
        -1, ++cgroups, {-1, -1, -1}, -1, .is_contained = json_object_get(request, "privileges")};
    process->is_leader = terminal && !process->is_contained;
    if ((terminal ? open_terminal(terminal, process->streams, theirs.fds)
                  : open_pipes(STDIN_FILENO, process->streams, theirs.fds)) == 0 &&
        pipe2(report, O_CLOEXEC) == 0) {
        AUTO_CLOSE int cgroup = open_cgroup(process);

        process->report = report[0];
        theirs.fds[3] = report[1];
        process->pid = namespaces_fork(cgroup, json_get_flag(request, "first"));
    }
    if (process->pid == 0)
        run_child(request, theirs.fds, theirs.fds[3], process->is_leader);
    if (process->pid > 0)
        return 0;
    error_errno(err, "the guest cannot start a process");
    for (int i = 0; i < 3; i++)
        fd_close(&process->streams[i]);
    process_forget(process);
    return -1;
}

int process_check_start(struct process *process, struct error *err)
{
    AUTO_CLOSE int report = fd_take(&process->report);
    struct start_failure failure;

    if (report < 0 || fd_read_all(report, &failure, sizeof(failure)) != sizeof(failure))
        return 0;
    *err = failure.err;
    return failure.status;
}

/* To the whole job, as a terminal would send it. At the very start there is no group yet. */
void process_signal(const struct process *process, int signal)
{
    if (signal & LINK_SIGNAL_ALL)
        namespaces_signal_all(signal & ~LINK_SIGNAL_ALL);
    else if (process->is_leader)
        leader_pass_signal(process->pid, signal);
    else if (process->is_contained || kill(-process->pid, signal) < 0)
        kill(process->pid, signal);
}

void process_kill_all(const struct process *process)
{
    AUTO_FREE char *path = must_format(CGROUP "/cgroup.kill", systemd_cgroup(), process->cgroup);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);

    fd_write_all(fd, "1", 1);
}

bool process_forget(struct process *process)
{
    AUTO_FREE char *path = must_format(CGROUP, systemd_cgroup(), process->cgroup);

    fd_close(&process->report);
    return rmdir(path) == 0 || errno != EBUSY;
}
