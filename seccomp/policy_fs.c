/*
 * What the file server adds to agentvm-devices. Landlock keeps each call that opens, makes or
 * removes a path within the shares. It does not govern modes, owners, times or attributes, so
 * those change only through an open descriptor.
 */
#include <fcntl.h>
#include <sys/file.h>

#include "seccomp/policy.h"

#define SET_ID (S_ISUID | S_ISGID)

static const struct policy_rule rules[] = {
    /*
     * Before Landlock's ABI 3, O_TRUNC would empty any file that may be read. An access mode of 3
     * asks for neither reading nor writing, so Landlock would let it open anything.
     */
    ALLOW_IF(openat, ARG_BITS(2, O_TRUNC | O_WRONLY, 0), ARG_BITS(3, SET_ID, 0)),
    ALLOW_IF(openat, ARG_BITS(2, O_TRUNC | O_ACCMODE, O_WRONLY), ARG_BITS(3, SET_ID, 0)),
    ALLOW_IF(fcntl, ARG_INT_IS(1, F_DUPFD_CLOEXEC)),
    ALLOW_IF(fcntl, ARG_INT_IS(1, F_SETFL), ARG_INT_IS(2, 0)),
    ALLOW_IF(fcntl, ARG_INT_IS(1, F_GETFL)), /* fdopendir */
    ALLOW_IF(fcntl, ARG_INT_IS(1, F_SETFD)),
    ALLOW(dup3), /* an open file becomes its held copy */

    ALLOW(statx), /* looking, which Landlock does not govern either */
    ALLOW(newfstatat),
    ALLOW(fstatfs),
    ALLOW(readlinkat),
    ALLOW(getdents64),
    ALLOW(fgetxattr),
    ALLOW(flistxattr),
    ALLOW(inotify_add_watch), /* the host's changes */
    ALLOW(inotify_rm_watch),

    ALLOW(mkdirat), /* names. Landlock refuses device nodes */
    ALLOW_IF(mknodat, ARG_BITS(2, SET_ID, 0)),
    ALLOW(symlinkat),
    ALLOW(linkat),
    ALLOW(unlinkat),
    ALLOW(renameat),
    ALLOW(renameat2),

    ALLOW_IF(fchmod, ARG_BITS(1, S_ISUID, 0)), /* a directory may keep its S_ISGID */
    ALLOW_IF(utimensat, ARG_IS(1, 0)),         /* futimens */
    ALLOW(fsetxattr),
    ALLOW(fremovexattr),

    ALLOW(ftruncate), /* data that does not go through the ring */
    ALLOW(lseek),
    ALLOW(pread64),
    ALLOW(pwrite64),
    ALLOW(pwritev2),
    ALLOW(copy_file_range),
    ALLOW(syncfs),

    ALLOW_IF(fcntl, ARG_INT_IS(1, F_OFD_SETLK)), /* the guest's locks, with no waiting */
    ALLOW_IF(fcntl, ARG_INT_IS(1, F_OFD_GETLK)),
    ALLOW_IF(flock, ARG_BITS(1, LOCK_NB, LOCK_NB)),
};

const struct policy policy_fs = POLICY(rules);
