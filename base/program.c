#include "base/program.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/spawn.h"
#include "base/text.h"

#define TEXT_MAX (64 * MIB) /* a guest can make git's as long as it likes */

/* The end of what it said, which is where the reason is, as one line. */
static int report_failure(const char *name, int status, int complaints, struct error *err)
{
    char text[sizeof(err->text) * 3 / 4] = "";
    off_t start = MAX(lseek(complaints, 0, SEEK_END) - (off_t)sizeof(text) + 1, 0);

    if (pread(complaints, text, sizeof(text) - 1, start) <= 0)
        return error_set(err, "%s ended with status %d", name, status);
    for (char *at = text; (at = strpbrk(at, "\r\n\t"));)
        *at = ' ';
    return error_set(err, "%s", text_trim(text));
}

int program_run(const struct program *program, struct error *err)
{
    AUTO_CLOSE_LIST struct fd_list files = {0};
    const char *name = *program->argv, *input = program->input;
    int *fds = files.fds;

    while (files.count <= STDERR_FILENO)
        fds[files.count++] = memfd_create(name, MFD_CLOEXEC);
    if (fds[STDERR_FILENO] < 0 || (input && pwrite(fds[STDIN_FILENO], input, strlen(input), 0) < 0))
        return error_errno(err, "cannot make a file in memory");

    fds[files.count] = program->descriptor ? *program->descriptor : -1;

    pid_t pid = spawn_start(&(struct spawn){program->argv, program->env, fds,
                                            .fd_count = files.count + !!program->descriptor,
                                            .directory = program->directory},
                            err);
    if (pid < 0)
        return -1;

    /* The library's host may ignore SIGCHLD. Then there is no status, and a complaint stands in. */
    int status = spawn_wait(pid);
    if (status < 0 ? lseek(fds[STDERR_FILENO], 0, SEEK_END) > 0 : status > program->worst_status)
        return report_failure(name, status, fds[STDERR_FILENO], err);
    lseek(fds[STDOUT_FILENO], 0, SEEK_SET);
    return fd_take(&fds[STDOUT_FILENO]);
}

char *program_text(struct pool *pool, int output, struct error *err)
{
    AUTO_CLOSE int held = output;
    const char *path = pool_format(pool, "/proc/self/fd/%d", held);
    size_t size = 0;
    char *text =
        held < 0 ? NULL : pool_adopt(pool, file_read(AT_FDCWD, path, TEXT_MAX, &size, err));

    if (size && text[size - 1] == '\n')
        text[size - 1] = '\0';
    return text;
}
