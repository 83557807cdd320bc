#include "cli/program.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/spawn.h"
#include "base/text.h"

/* The end of what it said, which is where the reason is, as one line. */
static void report_failure(const char *name, int status, int complaints, struct error *err)
{
    char text[sizeof(err->text) * 3 / 4] = "";
    off_t start = MAX(lseek(complaints, 0, SEEK_END) - (off_t)sizeof(text) + 1, 0);

    if (pread(complaints, text, sizeof(text) - 1, start) <= 0) {
        error_set(err, "%s ended with status %d", name, status);
        return;
    }
    for (char *at = text; (at = strpbrk(at, "\r\n\t"));)
        *at = ' ';
    error_set(err, "%s", text_trim(text));
}

char *program_output(const char *const *argv, const char *input, struct error *err)
{
    AUTO_CLOSE_LIST struct fd_list files = {0};

    while (files.count <= STDERR_FILENO)
        files.fds[files.count++] = memfd_create(argv[0], MFD_CLOEXEC);
    if (files.fds[STDERR_FILENO] < 0 ||
        (input && pwrite(files.fds[STDIN_FILENO], input, strlen(input), 0) < 0)) {
        error_errno(err, "cannot make a file in memory");
        return NULL;
    }

    pid_t pid = spawn_start(&(struct spawn){argv, .fds = files.fds, files.count}, err);
    int status = pid < 0 ? -1 : spawn_wait(pid);
    if (pid > 0 && status != 0)
        report_failure(argv[0], status, files.fds[STDERR_FILENO], err);

    AUTO_FREE char *output = must_format("/proc/self/fd/%d", files.fds[STDOUT_FILENO]);
    return status ? NULL : file_read(AT_FDCWD, output, PROGRAM_OUTPUT_MAX, NULL, err);
}
