/* `doctor`: tries each thing that a sandbox needs of this machine, and says how to mend it. */
#include <fcntl.h>
#include <linux/io_uring.h>
#include <linux/kvm.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/paths.h"
#include "base/ring.h"
#include "cli/cli.h"
#include "cli/commands.h"
#include "cli/print.h"
#include "core/engines.h"
#include "image/layout.h"
#include "proto/vmm.h"
#include "seccomp/confine.h"

#define KVM_PARAMETERS "/sys/module/kvm/parameters/"
#define MOUNTS_MAX (16 * MIB)

/* Each check returns 0 or -1, and either way leaves one line in `finding`. */
#define found(finding, ...) (error_format(finding, 0, __VA_ARGS__), 0)

static int check_kvm(struct error *finding)
{
    AUTO_CLOSE int kvm = vmm_open_kvm(finding);

    if (kvm < 0)
        return -1;

    AUTO_CLOSE int vm = ioctl(kvm, KVM_CREATE_VM, 0);
    if (vm < 0 && errno == EBUSY)
        return error_set(finding, "another hypervisor has the CPU: stop VirtualBox or VMware");
    if (vm < 0)
        return error_errno(finding, "/dev/kvm opens, but makes no VM; `sudo dmesg` may say why");
    return found(finding, "the CPU can virtualize, and /dev/kvm makes a VM");
}

static bool file_has(const char *path, const char *text)
{
    AUTO_FREE char *content = file_read(AT_FDCWD, path, MOUNTS_MAX, NULL, &(struct error){0});

    return content && strstr(content, text);
}

/*
 * Such a kernel moves a new thread of KVM's into the caller's cgroup, which waits for an RCU grace
 * period. In Linux 6.12's stable releases that thread is born there.
 */
static bool kvm_waits_for_cgroups(void)
{
    AUTO_FREE char *release =
        file_read(AT_FDCWD, "/proc/sys/kernel/osrelease", KIB, NULL, &(struct error){0});

    return release && strverscmp(release, "6.0") >= 0 && strverscmp(release, "6.12") < 0 &&
           access(KVM_PARAMETERS, F_OK) == 0 &&
           !file_has(KVM_PARAMETERS "nx_huge_pages", "never") &&
           !file_has("/proc/self/mounts", "favordynmods");
}

static int check_speed(struct error *finding)
{
    if (kvm_waits_for_cgroups())
        return error_set(finding, "each KVM_CREATE_VM waits for a lock on cgroups: `sudo mount -o "
                                  "remount,favordynmods /sys/fs/cgroup` spares that");
    if (file_has(KVM_PARAMETERS "enable_virt_at_load", "N"))
        return error_set(finding, "with kvm.enable_virt_at_load=0, KVM_CREATE_VM first sets up "
                                  "every CPU whenever no other VM runs");
    return found(finding, "no setting is known to slow KVM_CREATE_VM here");
}

/* The emulator is started with no PATH, and confined to the system's directories. */
static int check_emulator(struct error *finding)
{
    if (access("/usr/bin/" VMM_EMULATOR, X_OK) < 0)
        return error_set(finding, "there is no /usr/bin/" VMM_EMULATOR ", which is needed only "
                                  "without KVM: install the package qemu-system-x86");
    return found(finding, "/usr/bin/" VMM_EMULATOR " can stand in for KVM, slowly");
}

/* As many rings at once as a sandbox has, since they may count against a limit. */
static int check_io_uring(struct error *finding)
{
    __attribute__((cleanup(fd_list_close))) struct fd_list rings = {0};

    static_assert(VMM_DEVICES <= ARRAY_SIZE(rings.fds), "the list holds a ring for each device");
    limits_raise(RLIMIT_MEMLOCK);
    while (rings.count < VMM_DEVICES) {
        struct io_uring_params params = {.flags = IORING_SETUP_R_DISABLED |
                                                  IORING_SETUP_SINGLE_ISSUER |
                                                  IORING_SETUP_DEFER_TASKRUN};
        int ring = (int)syscall(SYS_io_uring_setup, RING_SMALL_SUBMISSIONS, &params);

        if (ring < 0)
            return ring_explain(errno, finding);
        rings.fds[rings.count++] = ring;
    }
    return found(finding, "makes a sandbox's restricted rings");
}

/* Whether the others are too low depends on the sandbox's size, so they are only shown. */
static int check_limits(struct error *finding)
{
    if (limits_check_descriptors(finding) < 0)
        return -1;
    error_format(finding, 0, "there are enough descriptors");
    limits_blame(finding, true);
    return 0;
}

static int check_landlock(struct error *finding)
{
    int abi = confine_landlock_abi(finding);

    return abi < 0 ? -1 : found(finding, "ABI %d", abi);
}

static int check_seccomp(struct error *finding)
{
    uint32_t action = SECCOMP_RET_KILL_PROCESS;

    if (syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &action) < 0)
        return error_set(finding, "no filters: use a kernel with CONFIG_SECCOMP_FILTER");
    return found(finding, "filters are available");
}

static int check_parts(struct error *finding)
{
    static const struct {
        const char *name;
        int use;
    } parts[] = {
        {"agentvm-supervisor", X_OK}, {"agentvm-vmm", X_OK},
        {"agentvm-emulator", X_OK},   {"agentvm-devices", X_OK},
        {"agentvm-image", X_OK},      {"agentvm-proxy", X_OK},
        {"agentvm-keys", X_OK},       {"agentvm-oci", X_OK},
        {"agentvm-oci-stub", X_OK},   {"vmlinux", R_OK},
        {"initramfs", R_OK},          {STORE_DIRECTORY "/" STORE_BASE "/" STORE_ROOT, R_OK},
    };

    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        AUTO_FREE char *path = paths_part(parts[i].name, finding);

        if (!path)
            return -1;
        if (access(path, parts[i].use) < 0)
            return error_set(finding, "%s: %s: run make, or install again", path, strerror(errno));
    }

    AUTO_FREE char *directory = paths_part("", finding);
    return directory ? found(finding, "programs, kernel and image are in %s", directory) : -1;
}

static int check_state(struct error *finding)
{
    AUTO_FREE char *path = paths_user(PATHS_STATE, "", finding);

    if (!path)
        return -1;

    AUTO_CLOSE int dir = file_open_dir(path, finding);
    if (dir < 0 || faccessat(dir, ".", W_OK, 0) < 0)
        return error_set(finding, "cannot write to %s: mend its mode, or set AGENTVM_HOME", path);
    return found(finding, "sandboxes are kept in %s", path);
}

static int check_engines(struct error *finding)
{
    AUTO_POOL struct pool pool = {0};
    const char *text = engines_check(&pool, finding);

    return text ? found(finding, "%s", text) : -1;
}

enum check_kind {
    NEEDED,
    CPU, /* a sandbox needs only one of these */
    ADVICE,
};

static const struct {
    const char *name;
    int (*run)(struct error *finding);
    enum check_kind kind;
} checks[] = {
    {"kvm", check_kvm, CPU},
    {"emulator", check_emulator, CPU},
    {"io_uring", check_io_uring, NEEDED},
    {"landlock", check_landlock, NEEDED},
    {"seccomp", check_seccomp, NEEDED},
    {"limits", check_limits, NEEDED},
    {"parts", check_parts, NEEDED},
    {"state", check_state, NEEDED},
    {"speed", check_speed, ADVICE},
    {"engines", check_engines, ADVICE},
};

struct result {
    const char *name, *status, *detail;
};

static const struct shape result_shape =
    SHAPE(result, MEMBER(result, name, "name", 0), MEMBER(result, status, "status", 0),
          MEMBER(result, detail, "detail", 0));

struct diagnosis {
    const char *accel; /* NULL if no sandbox can start */
    struct LIST_OF(const struct result) results;
};

static const struct shape diagnosis_shape =
    SHAPE(diagnosis, MEMBER(diagnosis, accel, "accel", 0),
          MEMBER_AS(diagnosis, results, "checks", result_shape, MEMBER_LIST));

static void print_for_people(struct pool *pool, const struct diagnosis *diagnosis)
{
    struct table table = {.pool = pool};
    const char *accel = diagnosis->accel;

    FOR_EACH (result, diagnosis->results)
        TABLE_ADD(&table, result->status, result->name, result->detail);
    table_print(&table);
    if (!accel)
        puts("\nSandboxes cannot start until what has failed is mended.");
    else if (strcmp(accel, "kvm") == 0)
        puts("\nSandboxes run on KVM.");
    else
        puts("\nSandboxes run under emulation, which is many times slower than KVM.");
}

int cli_doctor(const struct invocation *invocation, struct error *err)
{
    struct error findings[ARRAY_SIZE(checks)];
    bool passed[ARRAY_SIZE(checks)];
    struct diagnosis diagnosis = {0};
    bool has_cpu = false, has_the_rest = true;

    (void)err;
    for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
        passed[i] = checks[i].run(&findings[i]) == 0;
        has_cpu |= checks[i].kind == CPU && passed[i];
        has_the_rest &= checks[i].kind != NEEDED || passed[i];
    }
    for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
        bool can_do_without = checks[i].kind == ADVICE || (checks[i].kind == CPU && has_cpu);
        const char *otherwise = can_do_without ? "warning" : "failed";
        struct result result = {checks[i].name, passed[i] ? "ok" : otherwise, findings[i].text};

        APPEND(invocation->pool, &diagnosis.results, POOL_COPY(invocation->pool, result));
    }
    if (has_cpu && has_the_rest)
        diagnosis.accel = passed[0] ? "kvm" : "emulate";
    if (invocation->options.json)
        print_json(&diagnosis_shape, &diagnosis);
    else
        print_for_people(invocation->pool, &diagnosis);
    return diagnosis.accel ? EXIT_SUCCESS : EXIT_FAILURE;
}
