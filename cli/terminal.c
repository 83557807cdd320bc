#include "cli/terminal.h"

#include <fcntl.h>
#include <strings.h>
#include <termios.h>

#include "base/fd.h"
#include "base/spawn.h"
#include "base/text.h"

static struct termios original, raw;
static int lifeline = -1;
static pid_t guard;

struct winsize terminal_size(void)
{
    struct winsize size;

    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col)
            return size;
    return (struct winsize){.ws_row = 24, .ws_col = 80};
}

/* Unless the shell has already set modes of its own. */
static void restore_if_raw(void)
{
    struct termios now;

    if (tcgetattr(STDIN_FILENO, &now) == 0 && now.c_lflag == raw.c_lflag &&
        now.c_oflag == raw.c_oflag)
        tcsetattr(STDIN_FILENO, TCSANOW, &original);
}

/* A process that does nothing but wait for this one to end. */
__attribute__((noreturn)) static void stand_guard(int line)
{
    sigset_t all;
    char end;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    dup2(line, STDOUT_FILENO);
    closefrom(STDERR_FILENO);
    fd_read_all(STDOUT_FILENO, &end, sizeof(end));
    restore_if_raw();
    _exit(EXIT_SUCCESS);
}

int terminal_take(struct error *err)
{
    int ends[2];

    if (tcgetattr(STDIN_FILENO, &original) < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot use the terminal");
    raw = original;
    cfmakeraw(&raw);
    guard = fork();
    if (guard == 0)
        stand_guard(ends[0]);
    close(ends[0]);
    lifeline = ends[1];
    if (guard < 0 || tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) < 0)
        return error_errno(err, "cannot use the terminal");
    return 0;
}

void terminal_restore(void)
{
    if (lifeline < 0)
        return;
    restore_if_raw();
    fd_close(&lifeline);
    if (guard > 0)
        spawn_wait(guard);
}

bool terminal_is_used(void)
{
    return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
}

bool terminal_can_ask(void)
{
    return isatty(STDIN_FILENO) && isatty(STDERR_FILENO);
}
