#include "sandbox/log.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "proto/record.h"

static int log_dir;

int log_open(int dir, struct error *err)
{
    AUTO_CLOSE int fd = openat(dir, RECORD_LOG, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);

    log_dir = dir;
    if (fd < 0 || dup2(fd, STDERR_FILENO) < 0)
        return error_errno(err, "cannot open the sandbox's log");
    return 0;
}

void log_append(const char *text, size_t size)
{
    struct error ignored;

    if (lseek(STDERR_FILENO, 0, SEEK_END) >= (off_t)LOG_FILE_MAX &&
        (renameat(log_dir, RECORD_LOG, log_dir, RECORD_OLD_LOG) < 0 ||
         log_open(log_dir, &ignored) < 0))
        return;
    fd_write_all(STDERR_FILENO, text, size);
}
