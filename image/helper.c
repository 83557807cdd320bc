#include "image/helper.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/paths.h"
#include "base/spawn.h"
#include "base/text.h"

/* Returns the exit status. */
static int run(const char *const *words, int input, int output, bool quiet, struct error *err)
{
    AUTO_FREE char *program = paths_part("agentvm-image", err);
    const char *argv[3 + HELPER_WORDS_MAX + 1] = {program, "--errors-to-stdout", "--quiet"};
    struct spawn spawn = {
        .argv = argv, .fds = (int[]){input, output, STDERR_FILENO}, .fd_count = 3};
    size_t count = quiet ? 3 : 2;

    while (*words)
        argv[count++] = *words++;
    pid_t pid = program ? spawn_start(&spawn, err) : -1;
    if (pid < 0)
        return -1;
    int status = spawn_wait(pid);
    return status < 0 ? error_errno(err, "cannot wait for %s", program) : status;
}

json_t *helper_run(const char *const *words, int input, bool quiet, struct error *err)
{
    AUTO_CLOSE int output = memfd_create("answer", MFD_CLOEXEC);
    int status = output < 0 ? error_errno(err, "cannot make a file in memory")
                            : run(words, input, output, quiet, err);

    if (status < 0)
        return NULL;
    size_t size = (size_t)lseek(output, 0, SEEK_END);
    AUTO_FREE char *text = must_alloc(size + 1);
    json_t *answer =
        pread(output, text, size, 0) > 0 && status == 0 ? json_loads(text, 0, NULL) : NULL;
    if (!answer && *text)
        error_set(err, "%s", text_trim(text));
    else if (!answer)
        error_set(err, "agentvm-image ended with status %d", status);
    return answer;
}
