#include "core/lock.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/fd.h"

int lock_take(struct caller *caller, int dir, const char *name, const char *work, struct error *err)
{
    const char *file = pool_format(caller->pool, "%s.lock", name);
    AUTO_CLOSE int lock = openat(dir, file, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) < 0)
        caller_notice(caller, "waiting for another %s", work);
    if (lock < 0 || flock(lock, LOCK_EX) < 0)
        return error_errno(err, "cannot lock %s", file);
    return fd_take(&lock);
}
