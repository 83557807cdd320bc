#include "image/helper.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/paths.h"
#include "base/spawn.h"
#include "base/text.h"

char *helper_run(const char *command, const char *first, const char *second, struct error *err)
{
    AUTO_FREE char *program = paths_part("agentvm-image", err);
    char answer[sizeof(err->text)] = "";
    int ends[2];

    if (!program)
        return NULL;
    if (pipe2(ends, O_CLOEXEC) < 0) {
        error_errno(err, "cannot make a pipe");
        return NULL;
    }
    AUTO_CLOSE int output = ends[0];
    struct spawn spawn = {
        .argv = (const char *[]){program, command, first, second, NULL},
        .fds = (int[]){-1, ends[1], STDERR_FILENO},
        .fd_count = 3,
    };
    pid_t pid = spawn_start(&spawn, err);

    close(ends[1]);
    if (pid < 0)
        return NULL;
    fd_read_all(output, answer, sizeof(answer) - 1);
    int status = spawn_wait(pid);
    if (status == 0)
        return must_format("%s", text_trim(answer));
    if (*answer)
        error_set(err, "%s", text_trim(answer));
    else
        error_set(err, "%s ended with status %d", program, status);
    return NULL;
}
