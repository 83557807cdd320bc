/*
 * A command with a terminal runs below a session leader, as a job does below a shell. Were it the
 * leader itself, its process group would be an orphan, for which the kernel discards Ctrl-Z, and a
 * program that stops itself and waits for SIGCONT would wait for good.
 *
 * To init the leader stands for the job: it ends with the job's status, and stops when the job
 * stops. Whatever continues the leader continues the job.
 */
#pragma once

#include <sys/types.h>

/* In init, before it forks a process that will call leader_fork. */
void leader_prepare(void);
/* In a session leader whose standard input is its terminal. Returns 0 in the job, or fails. */
int leader_fork(void);
/* Has the leader send `signal` to its job's process group. */
void leader_pass_signal(pid_t leader, int signal);
