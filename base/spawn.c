#include "base/spawn.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/limits.h"

/* Whether fds[index] is overwritten by an earlier move before its own turn comes. */
static bool in_the_way(const struct spawn *spawn, int index)
{
    return spawn->fds[index] >= 0 && spawn->fds[index] < index;
}

static void arrange_fds(const struct spawn *spawn, posix_spawn_file_actions_t *actions)
{
    int count = (int)spawn->fd_count;
    int spare = count;

    for (int i = 0; i < count; i++)
        spare = MAX(spare, spawn->fds[i] + 1);
    for (int i = 0; i < count; i++)
        if (in_the_way(spawn, i))
            posix_spawn_file_actions_adddup2(actions, spawn->fds[i], spare + i);
    for (int i = 0; i < count; i++) {
        int from = in_the_way(spawn, i) ? spare + i : spawn->fds[i];

        if (from < 0)
            posix_spawn_file_actions_addopen(actions, i, "/dev/null", O_RDWR, 0);
        else
            posix_spawn_file_actions_adddup2(actions, from, i);
    }
    posix_spawn_file_actions_addclosefrom_np(actions, count);
}

pid_t spawn_start(const struct spawn *spawn, struct error *err)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    pid_t pid;

    posix_spawn_file_actions_init(&actions);
    arrange_fds(spawn, &actions);
    if (spawn->directory)
        posix_spawn_file_actions_addchdir_np(&actions, spawn->directory);
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              (spawn->new_session ? POSIX_SPAWN_SETSID : 0));

    const char *program = spawn->program ?: spawn->argv[0];
    int failure = posix_spawnp(&pid, program, &actions, &attributes, (char **)spawn->argv,
                               spawn->env ? (char **)spawn->env : environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (!failure)
        return pid;
    error_format(err, failure, "cannot start %s", program);
    limits_blame(err, false);
    return -1;
}

int spawn_wait(pid_t pid)
{
    int status;

    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return -1;
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
