#include "core/history/steps.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/hash.h"
#include "base/paths.h"

/* clang-format off */
const struct shape step_shape = SHAPE(step,
    MEMBER(step, id, "step", 0),
    MEMBER(step, time, "time", 0),
    MEMBER(step, sandbox, "sandbox", 0),
    MEMBER(step, command, "command", 0),
    MEMBER(step, files, "files", 0),
    MEMBER(step, damage, "damaged", MEMBER_SPARSE));
/* clang-format on */

size_t path_git_length(const char *path)
{
    for (const char *at = path; (at = strstr(at, ".git")); at += strlen(".git"))
        if ((at == path || at[-1] == '/') && at[strlen(".git")] == '/')
            return (size_t)(at - path) + strlen(".git");
    return 0;
}

bool path_is_git_index(const char *path)
{
    return path_git_length(path) && strcmp(strrchr(path, '/'), "/index") == 0;
}

bool path_is_plain(const char *path)
{
    char framed[PATH_MAX + 2];

    return snprintf(framed, sizeof(framed), "/%s/", path) < (int)sizeof(framed) &&
           !strstr(framed, "//") && !strstr(framed, "/./") && !strstr(framed, "/../");
}

static bool is_well_formed(const struct deed *deed)
{
    switch (deed->record->kind) {
    case JOURNAL_STEP:
    case JOURNAL_RANGE:
        return true;
    case JOURNAL_ALTERED:
        return !*deed->path || strcmp(deed->path, ".") == 0 || path_is_plain(deed->path);
    case JOURNAL_MOVED:
    case JOURNAL_EXCHANGED:
        return path_is_plain(deed->path) && path_is_plain(deed->second);
    default:
        return deed->record->kind < JOURNAL_KINDS && path_is_plain(deed->path);
    }
}

static struct deed *read_deed(struct pool *pool, const char *bytes, size_t left)
{
    const struct journal_record *record = (const void *)bytes;

    if (left < sizeof(*record) || record->size > left || record->size % 8 ||
        record->size < sizeof(*record) + 2)
        return NULL;

    const char *end = bytes + record->size,
               *gap = memchr(record->texts, '\0', (size_t)(end - record->texts));
    if (!gap || !memchr(gap + 1, '\0', (size_t)(end - gap - 1)))
        return NULL;

    struct deed deed = {record, record->texts, .second = gap + 1};
    return is_well_formed(&deed) ? POOL_COPY(pool, deed) : NULL;
}

static bool has_effect(const struct journal_record *record)
{
    return record->kind != JOURNAL_ALTERED || record->state != JOURNAL_DONE ||
           record->before.mode != record->after.mode ||
           (!S_ISDIR(record->before.mode) && !stamp_equals(&record->before, &record->after));
}

/* A name that the step has made and taken away again does not count. */
static void list_paths(struct pool *pool, struct step *step)
{
    static const char changed[] = "changed", made[] = "made";
    struct texts all = {0};
    struct map states = {0};

    FOR_EACH (deed, step->deeds) {
        const struct journal_record *record = deed->record;
        bool moves = record->kind == JOURNAL_MOVED || record->kind == JOURNAL_EXCHANGED;
        bool frees = record->kind == JOURNAL_MOVED || record->kind == JOURNAL_REMOVED;
        const char *state = map_get(&states, deed->path);

        if (!*deed->path || (!has_effect(record) && !deed->ranges.count))
            continue;
        APPEND(pool, &all, deed->path);
        if (!state)
            map_put(pool, &states, deed->path,
                    record->kind == JOURNAL_MADE || record->kind == JOURNAL_LINKED ? made
                                                                                   : changed);
        else if (state == made && frees)
            map_put(pool, &states, deed->path, NULL);
        if (moves && !map_get(&states, deed->second))
            map_put(pool, &states, deed->second, made);
        if (moves)
            APPEND(pool, &all, deed->second);
    }
    FOR_EACH (path, all) {
        if (map_get(&states, path) && !path_is_git_index(path))
            APPEND(pool, &step->paths, path);
        map_put(pool, &states, path, NULL);
    }
    step->files = step->paths.count;
}

static struct step *new_step(struct pool *pool, const struct history_run *run, uint64_t time)
{
    return POOL_COPY(
        pool, (struct step){pool_format(pool, "%07" PRIx64,
                                        hash_bytes(HASH_START, &time, sizeof(time)) & 0xfffffff),
                            *run->sandbox ? run->sandbox : NULL, run->header.label, time / NS_PER_S,
                            .run = run, .began_ns = time});
}

/* Returns the offset at which it stopped, which is `size` unless a record there is malformed. */
static size_t read_records(struct pool *pool, const struct history_run *run, const char *bytes,
                           size_t size, struct steps *steps)
{
    size_t at = sizeof(run->header);
    struct step *step = NULL;
    struct map owners = {0};

    while (at < size) {
        struct deed *deed = read_deed(pool, bytes + at, size - at), *owner;

        if (!deed || (!step && deed->record->kind != JOURNAL_STEP))
            break;

        const struct journal_record *record = deed->record;
        if (record->kind == JOURNAL_STEP) {
            APPEND(pool, steps, step = new_step(pool, run, record->time));
        } else if (record->kind == JOURNAL_RANGE) {
            owner = (struct deed *)map_get(
                &owners, pool_format(pool, "%s/%" PRIu64, run->path, record->range.owner));
            if (owner)
                APPEND(pool, &owner->ranges,
                       POOL_COPY(pool,
                                 (struct byte_range){record->range.offset, record->range.length}));
        } else if (record->state != JOURNAL_FAILED) {
            if (record->kind == JOURNAL_ALTERED || record->kind == JOURNAL_REMOVED)
                deed->kept = pool_format(pool, "%s/%zu", run->path, at);
            if (record->kind == JOURNAL_ALTERED)
                map_put(pool, &owners, deed->kept, deed);
            APPEND(pool, &step->deeds, deed);
        }
        at += record->size;
    }
    return at;
}

/* Returns what is wrong with the journal, or NULL. */
static const char *read_journal(struct pool *pool, const struct history_run *run,
                                struct steps *steps)
{
    const char *path = pool_format(pool, "%s/" JOURNAL_FILE, run->path);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    size_t used = MIN(run->header.used, JOURNAL_SIZE_MAX);

    if (fd < 0 && errno == ENOENT) /* pruned meanwhile */
        return NULL;
    if (memcmp(run->header.magic, JOURNAL_MAGIC, sizeof(run->header.magic)) != 0)
        return pool_format(pool, "%s is damaged, or from a newer agentvm-kvm", path);

    char *bytes = pool_alloc(pool, used + 1);
    ssize_t size = fd < 0 ? -1 : fd_read_all(fd, bytes, used);
    if (size < 0)
        return pool_format(pool, "%s cannot be read: %m", path);

    size_t end = read_records(pool, run, bytes, (size_t)size, steps);
    if ((size_t)size < used)
        return pool_format(pool, "%s is cut short", path);
    return end == used ? NULL : pool_format(pool, "%s is damaged at byte %zu", path, end);
}

/*
 * The step in which the damage lies is given up whole: a write's old bytes have records of their
 * own, and without those an undo would give new content its old time. Its own time is in doubt too.
 */
static void read_run(struct pool *pool, const struct history_run *run, struct steps *steps)
{
    struct steps own = {0};
    const char *damage = read_journal(pool, run, &own);
    uint64_t time = strtoull(paths_name(run->path), NULL, 10);

    if (damage && own.count)
        own.count--;
    FOR_EACH (step, own) {
        APPEND(pool, steps, step);
        time = step->began_ns + 1;
    }
    if (damage) {
        struct step *rest = new_step(pool, run, time);

        rest->damage = damage;
        APPEND(pool, steps, rest);
    }
}

static int compare_steps(const void *left, const void *right)
{
    uint64_t one = (*(const struct step *const *)left)->began_ns,
             other = (*(const struct step *const *)right)->began_ns;

    return (one > other) - (one < other);
}

struct steps steps_load(struct pool *pool, const char *share, uint64_t since_ns)
{
    struct history_runs runs = {0};
    struct steps steps = {0};

    history_list_runs(pool, share, &runs);
    FOR_EACH (run, runs)
        if (run->header.used && run->header.last >= since_ns)
            read_run(pool, run, &steps);
    FOR_EACH (step, steps)
        list_paths(pool, step);
    if (steps.count)
        qsort(steps.items, steps.count, sizeof(void *), compare_steps);
    return steps;
}

static int compare_newest_first(const void *left, const void *right)
{
    uint64_t one = (*(const struct deed *const *)left)->record->time,
             other = (*(const struct deed *const *)right)->record->time;

    return (one < other) - (one > other);
}

struct deeds steps_deeds(struct pool *pool, struct steps steps)
{
    struct deeds deeds = {0};

    FOR_EACH (step, steps)
        FOR_EACH (deed, step->deeds)
            APPEND(pool, &deeds, deed);
    if (deeds.count)
        qsort(deeds.items, deeds.count, sizeof(void *), compare_newest_first);
    return deeds;
}
