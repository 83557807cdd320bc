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

/*
 * An image has a description of these at best: the rest of terminfo is a package that few install.
 * kitty, Ghostty, Alacritty, foot and their like all understand what xterm does.
 */
static const char *name_for_guest(const char *name)
{
    struct texts common =
        TEXTS("", "ansi", "dumb", "linux", "rxvt", "rxvt-unicode", "rxvt-unicode-256color",
              "screen", "screen-256color", "tmux", "tmux-256color", "vt52", "vt100", "vt102",
              "vt220", "xterm", "xterm-color");

    return texts_have(common, name) ? name : "xterm-256color";
}

struct texts terminal_variables(struct pool *pool)
{
    const char *name = getenv("TERM"), *colours = getenv("COLORTERM");
    struct texts variables = {0};

    if (name)
        APPEND(pool, &variables, pool_format(pool, "TERM=%s", name_for_guest(name)));
    if (colours)
        APPEND(pool, &variables, pool_format(pool, "COLORTERM=%s", colours));
    return variables;
}

/* One that is not our controlling terminal has no foreground to be outside of. */
bool terminal_is_ours(void)
{
    pid_t foreground = tcgetpgrp(STDIN_FILENO);

    return foreground < 0 ? isatty(STDIN_FILENO) : foreground == getpgrp();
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

static int remember_modes(void)
{
    int ends[2];

    if (tcgetattr(STDIN_FILENO, &original) < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    raw = original;
    cfmakeraw(&raw);
    guard = fork();
    if (guard == 0)
        stand_guard(ends[0]);
    close(ends[0]);
    lifeline = ends[1];
    return guard < 0 ? -1 : 0;
}

int terminal_take(struct error *err)
{
    if ((lifeline < 0 && remember_modes() < 0) || tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) < 0)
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
    return terminal_is_ours() && isatty(STDOUT_FILENO);
}

bool terminal_can_ask(void)
{
    return terminal_is_ours() && isatty(STDERR_FILENO);
}
