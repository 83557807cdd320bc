#include "guest-init/container_process.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/base64.h"
#include "base/fd.h"
#include "base/log.h"
#include "guest-init/container.h"
#include "guest-init/container_root.h"
#include "guest-init/environment.h"
#include "guest-init/root.h"
#include "proto/json.h"
#include "proto/status.h"

static int set_limits(const struct privileges *wanted, struct error *err)
{
    FOR_EACH (limit, wanted->limits)
        if (setrlimit((int)limit->resource, &(struct rlimit){limit->soft, limit->hard}) < 0)
            return error_errno(err, "cannot set resource limit %d", (int)limit->resource);

    /* A container need not have /proc. */
    AUTO_CLOSE int score =
        wanted->oom_score ? open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC) : -1;
    if (score >= 0)
        dprintf(score, "%d", (int)*wanted->oom_score);
    umask((mode_t)wanted->umask);
    return 0;
}

static int apply_filter(const char *text, struct error *err)
{
    size_t size = 0;
    AUTO_FREE char *steps = text ? base64url_decode(text, strlen(text), &size) : NULL;
    struct sock_fprog filter = {(unsigned short)(size / sizeof(struct sock_filter)), (void *)steps};

    if (text && syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) < 0)
        return error_errno(err, "cannot apply the seccomp filter");
    return 0;
}

static int set_ids(const struct privileges *wanted)
{
    AUTO_FREE gid_t *groups = must_alloc((wanted->groups.count + 1) * sizeof(*groups));
    uid_t uid = (uid_t)wanted->uid;
    gid_t gid = (gid_t)wanted->gid;

    for (size_t i = 0; i < wanted->groups.count; i++)
        groups[i] = (gid_t)*wanted->groups.items[i];
    for (int fd = 0; fd <= STDERR_FILENO; fd++) /* or /dev/stdout could not be opened */
        if (fchown(fd, uid, (gid_t)-1) < 0)
            return -1;
    if (prctl(PR_SET_KEEPCAPS, 1) < 0 || setgroups(wanted->groups.count, groups) < 0 ||
        setresgid(gid, gid, gid) < 0)
        return -1;
    return setresuid(uid, uid, uid);
}

/* As under runc, an ambient one that the other sets do not allow is left out. */
static int become(const struct privileges *wanted, struct error *err)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    uint64_t known = 0;

    for (unsigned i = 0; prctl(PR_CAPBSET_READ, i) >= 0; i++) {
        known |= BIT(i);
        if (!(wanted->bounding & BIT(i)))
            prctl(PR_CAPBSET_DROP, i);
    }
    if (set_ids(wanted) < 0)
        return error_errno(err, "cannot become user %u", (unsigned)wanted->uid);
    for (unsigned i = 0; i < ARRAY_SIZE(sets); i++)
        sets[i] =
            (struct __user_cap_data_struct){(uint32_t)((wanted->effective & known) >> 32 * i),
                                            (uint32_t)((wanted->permitted & known) >> 32 * i),
                                            (uint32_t)((wanted->inheritable & known) >> 32 * i)};
    if (syscall(SYS_capset, &header, sets) < 0)
        return error_errno(err, "cannot set the capabilities");
    for (unsigned i = 0; known >> i; i++)
        if (wanted->ambient & BIT(i))
            prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, i, 0, 0);
    return 0;
}

/* Without no_new_privs, a filter takes a capability. With it, it need not allow what comes first.
 */
static int drop_privileges(const struct privileges *wanted, const char *filter, struct error *err)
{
    if (!wanted->no_new_privileges)
        return apply_filter(filter, err) < 0 ? -1 : become(wanted, err);
    if (become(wanted, err) < 0)
        return -1;
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    return apply_filter(filter, err);
}

static int check_program(const char *path)
{
    struct stat file;

    if (stat(path, &file) < 0)
        return errno;
    return S_ISREG(file.st_mode) && faccessat(AT_FDCWD, path, X_OK, AT_EACCESS) == 0 ? 0 : EACCES;
}

/* Engines choose between 126 and 127 by these very words. */
static char *find_program(const char *name, struct error *err)
{
    AUTO_FREE char *list = must_format("%s", getenv("PATH"));
    int problem = strchr(name, '/') ? check_program(name) : ENOENT;

    if (!problem)
        return must_format("%s", name);
    for (char *rest = strchr(name, '/') ? NULL : list, *directory;
         (directory = strsep(&rest, ":"));) {
        AUTO_FREE char *path = must_format("%s/%s", *directory ? directory : ".", name);
        int found = check_program(path);

        if (!found)
            return TAKE(path);
        problem = found == EACCES ? found : problem;
    }
    error_set(err, "exec: \"%s\": %s", name,
              problem == EACCES   ? "permission denied"
              : strchr(name, '/') ? "no such file or directory"
                                  : "executable file not found in $PATH");
    err->code = problem == EACCES ? EACCES : ENOENT;
    return NULL;
}

static void await_beginning(int report)
{
    sigset_t go;

    sigemptyset(&go);
    sigaddset(&go, SIGCONT);
    sigprocmask(SIG_BLOCK, &go, NULL);
    close(report);
    TEMP_FAILURE_RETRY(sigwaitinfo(&go, NULL));
    sigprocmask(SIG_UNBLOCK, &go, NULL);
}

/* Of the account, only HOME is taken. */
static void set_environment(const json_t *request, const struct privileges *wanted)
{
    AUTO_FREE char *number = must_format("%u", (unsigned)wanted->uid);
    struct user user;

    user_find(&user, number, &(struct error){0});
    *user.name = '\0';
    environment_set(request, &user);
}

int container_process_execute(const json_t *request, int report, struct error *err)
{
    AUTO_POOL struct pool pool = {0};
    const struct container *container = container_get();
    const struct privileges *wanted =
        shape_read(&privileges_shape, json_object_get(request, "privileges"), &pool, err);
    char **argv = json_to_vector(json_object_get(request, "argv"));
    AUTO_FREE char *workdir = json_to_bytes(json_object_get(request, "workdir"));
    bool is_first = json_get_flag(request, "first");

    if (json_get_flag(request, "one-output"))
        dup2(STDOUT_FILENO, STDERR_FILENO);

    if (!wanted ||
        (is_first &&
         (container_root_enter(container, json_object_get(request, "terminal"), err) < 0 ||
          (access(workdir, F_OK) < 0 && root_make_dir(AT_FDCWD, workdir, err) < 0))))
        return STATUS_CANNOT_RUN;
    if (chdir(workdir) < 0) {
        error_set(err, "cannot enter the directory %s: %s", workdir,
                  errno == ENOENT ? "no such file or directory" : strerror(errno));
        return STATUS_CANNOT_RUN;
    }
    set_environment(request, wanted);
    if (set_limits(wanted, err) < 0 || drop_privileges(wanted, container->seccomp, err) < 0)
        return STATUS_CANNOT_RUN;

    AUTO_FREE char *program = find_program(*argv, err);
    if (!program)
        return err->code == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
    if (is_first)
        await_beginning(report);
    execv(program, argv);
    error_errno(err, "exec %s", program);
    if (is_first) /* nobody waits for a report any more */
        dprintf(STDERR_FILENO, "%s\n", err->text);
    return is_first ? EXIT_FAILURE : STATUS_CANNOT_RUN;
}
