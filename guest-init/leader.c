#include "guest-init/leader.h"

#include <signal.h>
#include <stdbool.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/status.h"

/* Its value is the signal to pass on, which may be one that the leader could not catch. */
#define SIGNAL_PASS SIGRTMIN

struct job {
    pid_t pid;
    bool stop_was_asked; /* by init, so it is no news, and lasts until init says otherwise */
};

void leader_prepare(void)
{
    sigset_t pass;

    sigemptyset(&pass);
    sigaddset(&pass, SIGNAL_PASS);
    sigprocmask(SIG_BLOCK, &pass, NULL);
}

void leader_pass_signal(pid_t leader, int signal)
{
    sigqueue(leader, SIGNAL_PASS, (union sigval){.sival_int = signal});
    kill(leader, SIGCONT);
}

static void follow_job(const struct job *job)
{
    int status;

    while (waitpid(job->pid, &status, WNOHANG | WUNTRACED) > 0) {
        if (WIFEXITED(status))
            _exit(WEXITSTATUS(status));
        if (WIFSIGNALED(status))
            _exit(STATUS_SIGNALED + WTERMSIG(status));
        if (job->stop_was_asked)
            continue;
        kill(getpid(), SIGSTOP);
        tcsetpgrp(STDIN_FILENO, job->pid);
        kill(-job->pid, SIGCONT);
    }
}

__attribute__((noreturn)) static void lead(struct job job, const sigset_t *all)
{
    closefrom(STDOUT_FILENO);
    for (;;) {
        siginfo_t info;
        int signal = sigwaitinfo(all, &info);

        if (signal == SIGCHLD) {
            follow_job(&job);
        } else if (signal == SIGNAL_PASS) {
            if (info.si_int == SIGSTOP || info.si_int == SIGCONT)
                job.stop_was_asked = info.si_int == SIGSTOP;
            kill(-job.pid, info.si_int);
        } else if (signal > 0 && info.si_code == SI_KERNEL) {
            kill(-job.pid, signal); /* a hang-up, or a key from before the job had the terminal */
        }
    }
}

int leader_fork(void)
{
    sigset_t all;

    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);

    pid_t pid = fork();
    if (pid < 0)
        return -1;
    setpgid(pid, pid); /* on both sides, as either may need the group first */
    if (pid > 0)
        lead((struct job){.pid = pid}, &all);
    return tcsetpgrp(STDIN_FILENO, getpid());
}
