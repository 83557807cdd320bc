#include "core/clone.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/file.h"
#include "history/held.h"
#include "spec/state.h"
#include "wire/connection.h"

#define HELD_DEPTH_MAX 400 /* each level takes two descriptors */
#define RETRY_US 5000      /* while another process starts or stops the sandbox */

static int create(int dir, const char *name, struct error *err)
{
    int fd = openat(dir, name, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    return fd < 0 ? error_errno(err, "cannot make the file %s", name) : fd;
}

static int make_durable(int fd, struct error *err)
{
    return fsync(fd) < 0 ? error_errno(err, "cannot store the copy") : 0;
}

static int copy_disk(int from, int copy, struct error *err)
{
    AUTO_CLOSE int disk = openat(from, STATE_DISK, O_RDONLY | O_CLOEXEC);

    if (disk < 0)
        return error_errno(err, "cannot open the disk");
    if (file_copy_sparse(disk, copy, err) < 0)
        return error_wrap(err, "the disk");
    return 0;
}

int clone_disk(int from, int to, const char *copy, struct error *err)
{
    AUTO_CLOSE int fd = create(to, copy, err);

    return fd < 0 || copy_disk(from, fd, err) < 0 ? -1 : make_durable(fd, err);
}

static int copy_tree(int from, const char *name, int to, const char *copy, unsigned depth,
                     struct error *err)
{
    AUTO_CLOSE int source = openat(from, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    AUTO_POOL struct pool pool = {0};
    struct texts names = {0};
    struct stat file;

    if (source < 0 && errno == ENOTDIR) {
        int result = held_copy(from, name, to, copy, true);

        return result < 0 ? error_code(err, -result, "cannot copy the guest's %s", name) : 0;
    }
    if (depth > HELD_DEPTH_MAX)
        return error_set(err, "the guest's directories are over %d deep", HELD_DEPTH_MAX);

    AUTO_CLOSE int target = source < 0 || fstat(source, &file) < 0 || mkdirat(to, copy, S_IRWXU) < 0
                                ? -1
                                : openat(to, copy, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (target < 0 || file_list(&pool, source, ".", &names, err) < 0)
        return error_errno(err, "cannot copy the guest's %s", name);
    FOR_EACH (entry, names)
        if (copy_tree(source, entry, target, entry, depth + 1, err) < 0)
            return -1;
    if (fchmod(target, file.st_mode & ALLPERMS) < 0 ||
        futimens(target, (struct timespec[]){file.st_atim, file.st_mtim}) < 0)
        return error_errno(err, "cannot copy the guest's %s", name);
    return 0;
}

int clone_held(int from, int to, const char *copy, struct error *err)
{
    AUTO_CLOSE int lock = openat(from, HELD_DIRECTORY "/base", O_RDONLY | O_CLOEXEC);

    if (faccessat(from, HELD_DIRECTORY, F_OK, 0) < 0)
        return 0;
    TEMP_FAILURE_RETRY(flock(lock, LOCK_SH)); /* against `apply` */
    if (copy_tree(from, HELD_DIRECTORY, to, copy, 0, err) < 0)
        return -1;
    return syncfs(to) < 0 ? error_errno(err, "cannot store the copy") : 0;
}

int clone_memory(int from, int to, struct error *err)
{
    if (linkat(from, STATE_MEMORY, to, STATE_MEMORY, 0) < 0 && errno != ENOENT)
        return error_errno(err, "cannot link to the saved memory");
    return make_durable(to, err);
}

static int capture_at_rest(int dir, int to, struct error *err)
{
    AUTO_CLOSE int disk = openat(dir, STATE_DISK, O_RDONLY | O_CLOEXEC);

    flock(disk, LOCK_SH); /* the device process of a crashed one may still be writing */
    if (clone_disk(dir, to, STATE_DISK, err) < 0 || clone_held(dir, to, HELD_DIRECTORY, err) < 0)
        return -1;
    return clone_memory(dir, to, err);
}

/* The guest is frozen from the answer until the connection closes. */
static int capture_running(struct connection *connection, int dir, int to, uint64_t *instant,
                           struct error *err)
{
    AUTO_POOL struct pool pool = {0};
    AUTO_CLOSE int memory = create(to, STATE_MEMORY, err);
    AUTO_CLOSE int disk = memory < 0 ? -1 : create(to, STATE_DISK, err);

    if (disk < 0 || connection_request(connection, &(struct request){.kind = REQUEST_SAVE},
                                       &(struct fd_list){1, {memory}}, err) < 0)
        return -1;
    if (!connection_answer(connection, &pool, err) || copy_disk(dir, disk, err) < 0 ||
        clone_held(dir, to, HELD_DIRECTORY, err) < 0)
        return -1;
    if (connection_await(connection, 0, err) == 0)
        return error_set(err, "the sandbox ended while it was being saved");
    *instant = clock_wall_ns();
    connection_close(connection);
    if (lseek(memory, 0, SEEK_END) == 0 && unlinkat(to, STATE_MEMORY, 0) < 0)
        return error_errno(err, "cannot remove the file " STATE_MEMORY);
    return make_durable(memory, err) ?: make_durable(disk, err) ?: make_durable(to, err);
}

int clone_capture(const char *name, int dir, int to, uint64_t *instant, struct error *err)
{
    for (;; usleep(RETRY_US)) {
        AUTO_DISCONNECT struct connection connection = CONNECTION_CLOSED;
        AUTO_CLOSE int lock = state_lock(dir, err);
        AUTO_POOL struct pool pool = {0};

        *instant = clock_wall_ns();
        if (lock >= 0)
            return capture_at_rest(dir, to, err);
        if (err->code == EAGAIN && connection_open_at(&connection, dir, name, err) == 0 &&
            capture_running(&connection, dir, to, instant, err) == 0)
            return 0;
        unlinkat(to, STATE_MEMORY, 0); /* if it has only ended, it is copied at rest */
        file_remove_tree(pool_format(&pool, "%s/" HELD_DIRECTORY, fd_path(to).text),
                         &(struct error){0});
        if (err->code != ESRCH || err->kind != ERROR_WRONG_STATE) /* but not if it has crashed */
            return -1;
    }
}
