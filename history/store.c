#include "history/store.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/paths.h"

#define HORIZON "pruned" /* its time is what counts */
#define DAY_NS (NS_PER_S * 24 * 3600)
#define AGE_MAX_NS (30 * DAY_NS)
#define OLDER_SIZE_MAX (2 * GIB) /* beyond that, a run is kept for only a day */
#define RUNS_MAX 2000            /* a pruning looks at each */
#define RUNS_FEW 32              /* looking at more costs more than a start, so it is put off */
#define LONG_PRUNING "last-long-pruning" /* its time is what counts */
#define LONG_PRUNING_PERIOD_NS (60 * NS_PER_S)

const char *history_path(struct pool *pool, int root, struct error *err)
{
    struct stamp stamp;
    uint64_t id;
    int result = stamp_take(root, "", &stamp, &id);

    if (result < 0)
        return AS_NULL(error_code(err, -result, "cannot examine a share"));
    return pool_adopt(
        pool,
        paths_user(PATHS_STATE, pool_format(pool, HISTORY_DIRECTORY "/%016" PRIx64, id), err));
}

int history_open_writer(struct pool *pool, int root, const char *sandbox, const char **path,
                        struct error *err)
{
    const char *share = history_path(pool, root, err);

    if (!share)
        return -1;
    *path = pool_format(pool, "%s/%" PRIu64 "-%s", share, clock_wall_ns(), sandbox);

    AUTO_CLOSE int writer = file_open_dir(*path, err);
    if (writer >= 0 && flock(writer, LOCK_SH) < 0)
        return error_errno(err, "cannot lock %s", *path);
    return fd_take(&writer);
}

static bool is_locked(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0;
}

static void read_header(struct history_run *run)
{
    AUTO_CLOSE int directory = open(run->path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    AUTO_CLOSE int fd =
        openat(directory, JOURNAL_FILE, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

    if (pread(fd, &run->header, sizeof(run->header), 0) != sizeof(run->header))
        run->header = (struct journal_header){0};
    run->header.label[JOURNAL_LABEL_SIZE - 1] = '\0';
}

void history_list_runs(struct pool *pool, const char *share, struct history_runs *runs)
{
    struct texts writers = {0};
    struct error ignored;

    file_list(pool, AT_FDCWD, share, &writers, &ignored);
    FOR_EACH (writer, writers) {
        const char *path = pool_format(pool, "%s/%s", share, writer), *dash = strchr(writer, '-');
        struct texts names = {0};

        if (!dash || file_list(pool, AT_FDCWD, path, &names, &ignored) < 0)
            continue;
        for (size_t i = 0; i < names.count; i++) {
            struct history_run run = {pool_format(pool, "%s/%s", path, names.items[i]), dash + 1,
                                      .is_live = i + 1 == names.count && is_locked(path)};

            read_header(&run);
            APPEND(pool, runs, POOL_COPY(pool, run));
        }
    }
}

static uint64_t modified(const char *path)
{
    struct stat file;

    return stat(path, &file) < 0
               ? 0
               : (uint64_t)file.st_mtim.tv_sec * NS_PER_S + (uint64_t)file.st_mtim.tv_nsec;
}

uint64_t history_horizon(const char *share)
{
    AUTO_FREE char *path = must_format("%s/" HORIZON, share);

    return modified(path);
}

/* The journal goes first, so that a run is whole or gone. */
static void remove_run(struct pool *pool, const struct history_run *run)
{
    const char *share = dirname(dirname(pool_format(pool, "%s", run->path)));
    uint64_t last = MAX(history_horizon(share), MIN(run->header.last, clock_wall_ns()));
    AUTO_CLOSE int horizon = open(pool_format(pool, "%s/" HORIZON, share),
                                  O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    AUTO_CLOSE int directory = open(run->path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct timespec time = {(time_t)(last / NS_PER_S), (long)(last % NS_PER_S)};

    futimens(horizon, (struct timespec[]){time, time});
    unlinkat(directory, JOURNAL_FILE, 0);
    file_remove_tree(run->path, &(struct error){0});

    const char *writer = dirname(pool_format(pool, "%s", run->path));
    if (!is_locked(writer))
        rmdir(writer); /* if that was its last run */
}

/* One that is new may be about to get its first run. */
static void remove_if_empty(const char *path, uint64_t now)
{
    if (modified(path) + DAY_NS < now && !is_locked(path))
        rmdir(path);
}

static int compare_newest_first(const void *left, const void *right)
{
    uint64_t one = (*(const struct history_run *const *)left)->header.last;
    uint64_t other = (*(const struct history_run *const *)right)->header.last;

    return (one < other) - (one > other);
}

bool history_is_pruning_due(void)
{
    AUTO_FREE char *path =
        paths_user(PATHS_STATE, HISTORY_DIRECTORY "/" LONG_PRUNING, &(struct error){0});

    /* A time in the future, after the clock was set back, gives a large difference too. */
    return !path || clock_wall_ns() - modified(path) > LONG_PRUNING_PERIOD_NS;
}

void history_prune(uint64_t limit)
{
    AUTO_POOL struct pool pool = {0};
    struct error ignored;
    const char *top = pool_adopt(&pool, paths_user(PATHS_STATE, HISTORY_DIRECTORY, &ignored));
    AUTO_CLOSE int lock = top ? open(top, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    uint64_t now = clock_wall_ns(), total = 0;
    struct history_runs runs = {0};
    struct texts shares = {0};

    if (flock(lock, LOCK_EX | LOCK_NB) < 0 ||
        file_list(&pool, AT_FDCWD, top, &shares, &ignored) < 0)
        return;
    FOR_EACH (share, shares)
        history_list_runs(&pool, pool_format(&pool, "%s/%s", top, share), &runs);
    unlinkat(lock, LONG_PRUNING, 0);
    if (runs.count > RUNS_FEW)
        mknodat(lock, LONG_PRUNING, S_IFREG | S_IRUSR, 0);
    if (runs.count)
        qsort(runs.items, runs.count, sizeof(void *), compare_newest_first);
    for (size_t i = 0; i < runs.count; i++) {
        const struct history_run *run = runs.items[i];
        uint64_t age = now - MIN(run->header.last, now);

        total += MIN(run->header.kept, limit);
        if (i && !run->is_live &&
            (total > limit || i >= RUNS_MAX ||
             age > (total > OLDER_SIZE_MAX ? DAY_NS : AGE_MAX_NS)))
            remove_run(&pool, run);
    }
    FOR_EACH (share, shares) {
        const char *path = pool_format(&pool, "%s/%s", top, share);
        struct texts writers = {0};

        file_list(&pool, AT_FDCWD, path, &writers, &ignored);
        FOR_EACH (writer, writers)
            remove_if_empty(pool_format(&pool, "%s/%s", path, writer), now);
        remove_if_empty(path, now);
    }
}
