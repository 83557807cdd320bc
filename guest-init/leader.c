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

static sigset_t only_pass(void)
{
    sigset_t pass;

    sigemptyset(&pass);
    sigaddset(&pass, SIGNAL_PASS);
    return pass;
}

void leader_prepare(void)
{
    sigset_t pass = only_pass();

    sigprocmask(SIG_BLOCK, &pass, NULL);
}

void leader_pass_signal(pid_t leader, int signal)
{
    sigqueue(leader, SIGNAL_PASS, (union sigval){.sival_int = signal});
    kill(leader, SIGCONT);
}

/* Returns whether that signal says if the job is to run. */
static bool pass_on(struct job *job, int signal)
{
    bool decides = signal == SIGSTOP || signal == SIGCONT;

    if (decides)
        job->stop_was_asked = signal == SIGSTOP;
    kill(-job->pid, signal);
    return decides;
}

/* If init wakes the leader, its signal is waiting, and the job must not be continued twice. */
static void stop_with_job(struct job *job)
{
    sigset_t pass = only_pass();
    siginfo_t info;

    kill(getpid(), SIGSTOP);
    tcsetpgrp(STDIN_FILENO, job->pid);
    if (sigtimedwait(&pass, &info, &(struct timespec){0}) < 0 || !pass_on(job, info.si_int))
        kill(-job->pid, SIGCONT);
}

static void follow_job(struct job *job)
{
    int status;

    while (waitpid(job->pid, &status, WNOHANG | WUNTRACED) > 0) {
        if (WIFEXITED(status))
            _exit(WEXITSTATUS(status));
        if (WIFSIGNALED(status))
            _exit(STATUS_SIGNALED + WTERMSIG(status));
        if (!job->stop_was_asked)
            stop_with_job(job);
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
            pass_on(&job, info.si_int);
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
