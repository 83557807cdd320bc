#include "oci/lower.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/program.h"
#include "oci/lower_config.h"
#include "oci/stub.h"
#include "spec/state.h"

#define PID_FILE "pid"

static char *run(const struct invocation *invocation, const struct oci_record *record,
                 struct texts words, const int *socket, struct error *err)
{
    struct pool *pool = invocation->pool;

    if (!record->lower)
        return AS_NULL(error_of(err, ERROR_WRONG_STATE,
                                "container %s has not been created completely", record->id));

    struct texts argv = texts_concat(
        pool, TEXTS(record->lower, "--root", pool_format(pool, "%s/lower", record->path)),
        texts_concat(pool, invocation->lower_options, words));
    const char **vector = pool_alloc(pool, (argv.count + 1) * sizeof(*vector));
    memcpy(vector, argv.items, argv.count * sizeof(*vector));
    return program_text(pool, program_run(&(struct program){vector, .descriptor = socket}, err),
                        err);
}

char *lower_run(const struct invocation *invocation, const struct oci_record *record,
                const char *const *words, struct error *err)
{
    return run(invocation, record, texts_of(words), NULL, err);
}

static bool is_same(int one, const char *other)
{
    struct stat files[2];

    return fstat(one, &files[0]) == 0 && stat(other, &files[1]) == 0 &&
           files[0].st_dev == files[1].st_dev && files[0].st_ino == files[1].st_ino;
}

/* With links in the root, a mount could have been led over the stub, which runs on the host. */
static int check_stub(pid_t pid, const char *root_path, const char *stub_path, struct error *err)
{
    AUTO_FREE char *path = must_format("/proc/%d/root", pid);
    AUTO_CLOSE int root = open(path, O_PATH | O_CLOEXEC);
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS};

    if (root < 0)
        return error_errno(err, "cannot look into %s", path);

    AUTO_CLOSE int stub = (int)syscall(SYS_openat2, root, STUB_PATH, &how, sizeof(how));
    if (!is_same(root, root_path) || !is_same(stub, stub_path))
        return error_of(err, ERROR_REFUSED,
                        "a link in the container's root leads a mount onto /, or /dev elsewhere");
    return 0;
}

pid_t lower_create(const struct invocation *invocation, const struct oci_record *record,
                   const struct bundle *bundle, const struct plan *plan, int socket,
                   struct error *err)
{
    struct pool *pool = invocation->pool;
    const char *stub = pool_adopt(pool, paths_part(STUB_NAME, err));
    struct texts words = {0};

    if (!stub || state_write_volatile(record->dir, BUNDLE_CONFIG,
                                      lower_config(pool, bundle, plan, stub), err) < 0)
        return -1;
    words = texts_concat(pool, words,
                         TEXTS("create", "--preserve-fds", "1", "--bundle", record->path,
                               "--pid-file", pool_format(pool, "%s/" PID_FILE, record->path)));
    if (invocation->no_pivot)
        APPEND(pool, &words, "--no-pivot");
    if (invocation->no_new_keyring)
        APPEND(pool, &words, "--no-new-keyring");
    APPEND(pool, &words, record->id);
    if (!run(invocation, record, words, &socket, err))
        return -1;

    AUTO_FREE char *text = file_read(record->dir, PID_FILE, KIB, NULL, err);
    pid_t pid = text ? (pid_t)strtol(text, NULL, 10) : -1;
    return pid < 0 || check_stub(pid, bundle->root->path, stub, err) < 0 ? -1 : pid;
}
