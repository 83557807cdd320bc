#include "seccomp/confine.h"

#include <linux/filter.h>
#include <linux/io_uring.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <linux/securebits.h>
#include <signal.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "seccomp_filters.h"

#define FS(right) LANDLOCK_ACCESS_FS_##right
#define FS_TRUNCATE (FS(REFER) << 1) /* ABI 3, which is newer than the headers of Linux 6.1 */
#define FS_ALL (FS_TRUNCATE | (FS_TRUNCATE - 1))
#define FS_FOR_FILES (FS(EXECUTE) | FS(READ_FILE) | FS(WRITE_FILE) | FS_TRUNCATE)

static const uint64_t rights[] = {
    [CONFINE_READ] = FS(READ_FILE) | FS(READ_DIR),
    [CONFINE_READ_WRITE] = FS_ALL & ~(FS(EXECUTE) | FS(MAKE_CHAR) | FS(MAKE_BLOCK)),
    [CONFINE_READ_EXECUTE] = FS(READ_FILE) | FS(READ_DIR) | FS(EXECUTE),
};

int confine_grant(struct confine_grants *grants, int fd, enum confine_access access,
                  struct error *err)
{
    if (grants->count == CONFINE_GRANTS_MAX)
        return error_set(err, "a sandbox can have at most %d shares", CONFINE_GRANTS_MAX);
    grants->items[grants->count].fd = fd;
    grants->items[grants->count++].access = access;
    return 0;
}

int confine_landlock_abi(struct error *err)
{
    int abi = (int)syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);

    if (abi < 2) /* before that, nothing could be renamed from one directory to another */
        return error_set(err, "this kernel has no Landlock: add landlock to its lsm= option, or "
                              "accept weaker confinement with --without-landlock");
    return abi;
}

static int apply_landlock(const struct confine_grants *grants, struct error *err)
{
    int abi = confine_landlock_abi(err);

    if (abi < 0)
        return grants->without_landlock ? 0 : -1;

    struct landlock_ruleset_attr handled = {.handled_access_fs =
                                                abi < 3 ? FS_ALL & ~FS_TRUNCATE : FS_ALL};
    AUTO_CLOSE int ruleset =
        (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);
    if (ruleset < 0)
        return error_errno(err, "cannot make a Landlock ruleset");
    for (unsigned i = 0; i < grants->count; i++) {
        struct landlock_path_beneath_attr rule = {
            .allowed_access = rights[grants->items[i].access] & handled.handled_access_fs,
            .parent_fd = grants->items[i].fd,
        };
        struct stat file;

        if (fstat(rule.parent_fd, &file) == 0 && !S_ISDIR(file.st_mode))
            rule.allowed_access &= FS_FOR_FILES;
        if (syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0)
            return error_errno(err, "cannot add a Landlock rule");
    }
    if (syscall(SYS_landlock_restrict_self, ruleset, 0) < 0)
        return error_errno(err, "cannot apply Landlock");
    return 0;
}

/* The last two are for setfsuid and setfsgid, which must not take the others away. */
static const cap_value_t over_files[] = {CAP_CHOWN,   CAP_DAC_OVERRIDE, CAP_FOWNER, CAP_FSETID,
                                         CAP_SETFCAP, CAP_SETUID,       CAP_SETGID};

static int drop_capabilities(bool owns_files, struct error *err)
{
    cap_t kept = cap_init();

    if (owns_files) {
        cap_set_flag(kept, CAP_PERMITTED, ARRAY_SIZE(over_files), over_files, CAP_SET);
        cap_set_flag(kept, CAP_EFFECTIVE, ARRAY_SIZE(over_files), over_files, CAP_SET);
    }

    bool failed = (owns_files && prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) < 0) ||
                  cap_set_proc(kept) < 0;
    int result = failed ? error_errno(err, "cannot drop capabilities") : 0;
    cap_free(kept);
    return result;
}

/* The call was not made, and a process that has replaced this handler gains nothing by that. */
static void report_refusal(int signal, siginfo_t *info, void *context)
{
    unsigned number = (unsigned)info->si_syscall;

    (void)context;
    if (number == SYS_tgkill)
        log_line("aborted");
    else
        log_line("seccomp refused the system call %s (%u)",
                 number < ARRAY_SIZE(syscall_names) ? syscall_names[number] : "unknown", number);
    _exit(128 + signal);
}

int confine(enum confine_policy policy, const struct confine_grants *grants, struct error *err)
{
    struct sigaction on_refusal = {.sa_sigaction = report_refusal, .sa_flags = SA_SIGINFO};
    bool owns_files = policy == CONFINE_DEVICES && grants->owns_files;

    if (drop_capabilities(owns_files, err) < 0)
        return -1;
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_errno(err, "cannot set no_new_privs");
    if (apply_landlock(grants, err) < 0)
        return -1;
    sigaction(SIGSYS, &on_refusal, NULL);
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0,
                &filters[owns_files ? CONFINE_OWNING_DEVICES : policy]) < 0)
        return error_errno(err, "cannot apply the seccomp filter");
    return 0;
}

int confine_ring(int ring_fd, const uint8_t *opcodes, size_t count, struct error *err)
{
    AUTO_FREE struct io_uring_restriction *list = must_alloc((count + 1) * sizeof(*list));

    for (size_t i = 0; i < count; i++) {
        list[i].opcode = IORING_RESTRICTION_SQE_OP;
        list[i].sqe_op = opcodes[i];
    }
    list[count].opcode = IORING_RESTRICTION_SQE_FLAGS_ALLOWED;
    list[count].sqe_flags = IOSQE_IO_LINK | IOSQE_ASYNC;
    if (syscall(SYS_io_uring_register, ring_fd, IORING_REGISTER_RESTRICTIONS, list, count + 1) < 0)
        return error_errno(err, "cannot restrict an io_uring");
    return 0;
}
