#include "oci/place.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/capability.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/spawn.h"
#include "base/text.h"

#define LISTING_MAX (64 * KIB)
#define BAIT_STEP (4 * MIB)

int place_prepare(struct error *err)
{
    AUTO_FREE char *user = must_format("%1$u %1$u 1", geteuid());
    AUTO_FREE char *group = must_format("%1$u %1$u 1", getegid());

    if (geteuid() != 0 &&
        (unshare(CLONE_NEWUSER) < 0 || file_set(AT_FDCWD, "/proc/self/setgroups", "deny") < 0 ||
         file_set(AT_FDCWD, "/proc/self/uid_map", user) < 0 ||
         file_set(AT_FDCWD, "/proc/self/gid_map", group) < 0))
        return error_errno(err, "cannot make a user namespace");
    return 0;
}

/* Its path in the unified hierarchy, or NULL. */
static char *cgroup_of(pid_t pid)
{
    AUTO_FREE char *path = must_format("/proc/%d/cgroup", pid);
    AUTO_FREE char *listing = file_read(AT_FDCWD, path, LISTING_MAX, NULL, &(struct error){0});

    for (char *rest = listing, *line; (line = strsep(&rest, "\n"));)
        if (text_begins(line, "0::"))
            return must_format("/sys/fs/cgroup%s", line + strlen("0::"));
    return NULL;
}

int place_open_cgroup(pid_t stub)
{
    AUTO_FREE char *theirs = cgroup_of(stub), *ours = cgroup_of(getpid());

    return !theirs || text_equals(theirs, ours) ? -1
                                                : open(theirs, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static bool differs(pid_t stub, const char *kind)
{
    AUTO_FREE char *theirs = must_format("/proc/%d/ns/%s", stub, kind);
    AUTO_FREE char *ours = must_format("/proc/self/ns/%s", kind);
    struct stat files[2];

    return stat(theirs, &files[0]) < 0 || stat(ours, &files[1]) < 0 ||
           files[0].st_ino != files[1].st_ino;
}

/* Those of the file server, of setting them up, and of listening on a low port. */
static int pass_capabilities_on(void)
{
    static const cap_value_t needed[] = {CAP_CHOWN,  CAP_DAC_OVERRIDE, CAP_FOWNER,
                                         CAP_FSETID, CAP_SETFCAP,      CAP_SETUID,
                                         CAP_SETGID, CAP_SETPCAP,      CAP_NET_BIND_SERVICE};
    cap_t sets = cap_get_proc();
    int result = cap_set_flag(sets, CAP_INHERITABLE, ARRAY_SIZE(needed), needed, CAP_SET)
                     ?: cap_set_proc(sets);

    for (size_t i = 0; i < ARRAY_SIZE(needed) && result == 0; i++)
        result = cap_set_ambient(needed[i], CAP_SET);
    cap_free(sets);
    return result;
}

/* The user stays who it is to the host, and so keeps /dev/kvm and its own files. */
int place_join(pid_t stub, struct error *err)
{
    AUTO_CLOSE int handle = (int)syscall(SYS_pidfd_open, stub, 0);
    int kinds = (differs(stub, "net") ? CLONE_NEWNET : 0) |
                (differs(stub, "uts") ? CLONE_NEWUTS : 0) |
                (differs(stub, "user") ? CLONE_NEWUSER : 0);

    if (handle < 0 || (kinds && setns(handle, kinds) < 0) || pass_capabilities_on() < 0)
        return error_errno(err, "cannot join the container's namespaces");
    return 0;
}

/* It lowers the limit to what is in use, so it need not take much. */
__attribute__((noreturn)) static void be_bait(int cgroup)
{
    AUTO_FREE char *used = file_read(cgroup, "memory.current", KIB, NULL, &(struct error){0});

    file_set(cgroup, "memory.swap.max", "0");
    if (used && file_set(AT_FDCWD, "/proc/self/oom_score_adj", "1000") == 0) {
        AUTO_FREE char *limit = must_format("%llu", strtoull(used, NULL, 10) + BAIT_STEP);

        for (bool goes_on = file_set(cgroup, "memory.max", limit) == 0; goes_on;) {
            char *block = mmap(NULL, BAIT_STEP, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

            goes_on = block != MAP_FAILED && memset(block, 1, BAIT_STEP);
        }
    }
    _exit(EXIT_FAILURE);
}

void place_run_out_of_memory(int cgroup)
{
    pid_t bait = cgroup < 0 ? -1 : fork();

    if (bait == 0)
        be_bait(cgroup);
    if (bait > 0)
        spawn_wait(bait);
}
