/*
 * The order in which changes are written, and which are refused. The store keeps all that it has
 * until the end, so an apply that is cut off is finished by the next.
 */
#include "core/review/apply.h"

#include <fcntl.h>
#include <signal.h>

#include "base/fd.h"
#include "base/log.h"
#include "core/review/repository.h"
#include "core/review/writer.h"

/* A repository is whole at every moment: its objects arrive before what refers to them. */
enum pass {
    WORK_TREE,
    OBJECTS,
    OTHER_METADATA,
    PARTS, /* and on: one for each git_part after the objects */
    PASSES = PARTS + PART_PACKED_REFS
};

/* clang-format off */
const struct shape applied_shape = SHAPE(applied,
    MEMBER(applied, paths, "applied", 0),
    MEMBER_AS(applied, refused, "refused", refusal_shape, MEMBER_LIST),
    MEMBER(applied, merged, "merged", MEMBER_SPARSE),
    MEMBER(applied, notes, "notes", MEMBER_SPARSE),
    MEMBER(applied, error, "error", MEMBER_SPARSE),
    MEMBER(applied, kind, "kind", MEMBER_SPARSE));
/* clang-format on */

struct application {
    struct writer writer;
    struct pool *pool;
    struct map halted; /* by git directory: why no more of it is written, or "" */
    struct applied *applied;
};

static int pass_of(const struct path_change *change)
{
    /* The guard must know a new repository for one before it judges the files in it. */
    if (!change->is_git || (!change->git_dir && S_ISDIR(change->guest.mode)))
        return WORK_TREE;
    if (change->part > PART_OBJECT)
        return PARTS + (int)change->part;
    return change->guest.mode && strstr(change->path, "/objects/") ? OBJECTS : OTHER_METADATA;
}

/* Whether the host has something there that a rename cannot replace. */
static bool needs_room(const struct path_change *change)
{
    return change->host.mode &&
           (!change->guest.mode || S_ISDIR(change->guest.mode) != S_ISDIR(change->host.mode));
}

static const char *reason_for(int result)
{
    if (result == -ESTALE)
        return "it has changed on the host just now: apply again";
    if (result == -ENOTEMPTY)
        return "the host has a directory there, with other files in it";
    if (result == -EWOULDBLOCK)
        return "a program on the host has it locked: end that program first";
    return result == -EPERM ? "the git guard forbids it" : strerror(-result);
}

/* Why it is not even tried, or NULL. A repository is planned when its objects are in place. */
static const char *objection_to(struct application *job, const struct path_change *change)
{
    struct error err;

    if (change->objection || change->is_hidden)
        return change->objection ?: "it is hidden";
    if (change->part > PART_OBJECT && !map_get(&job->halted, change->git_dir))
        map_put(job->pool, &job->halted, change->git_dir,
                repository_plan(job->writer.changes, change->git_dir, &job->applied->notes, &err) <
                        0
                    ? pool_format(job->pool, "%s", err.text)
                    : "");
    if (change->part) {
        const char *halted = map_get(&job->halted, change->git_dir);

        return halted && *halted ? halted : NULL;
    }
    if (job->writer.force)
        return NULL;
    if (change_conflicts(change))
        return change->base.flags & HELD_UNREAD
                   ? "it has changed on the host since the guest read it: --force overwrites that"
                   : "it has changed on the host: --force overwrites that";
    return change->is_stranded ? "the sandbox has moved it to a path that is refused" : NULL;
}

static void report(struct application *job, struct path_change *change, const char *reason)
{
    change->is_applied = !reason;
    change->is_chosen = false;
    if (!change_is_of_file(change))
        return;
    if (reason)
        APPEND(job->pool, &job->applied->refused,
               POOL_COPY(job->pool, (struct refusal){change->path, reason}));
    else if (!change->is_left)
        APPEND(job->pool, &job->applied->paths, change->lands_at ?: change->path);
    if (!reason && change->is_merged)
        APPEND(job->pool, &job->applied->merged, change->path);
}

/* A change of type is tried twice: for the removal, and for the writing. */
static void apply_one(struct application *job, struct path_change *change, bool removes)
{
    const char *reason = objection_to(job, change);
    sigset_t all, before;
    int result = 0;

    sigfillset(&all); /* so that Ctrl-C leaves no draft */
    sigprocmask(SIG_BLOCK, &all, &before);
    if (!reason && !change->is_left)
        result = removes ? writer_remove(&job->writer, change) : writer_write(&job->writer, change);
    sigprocmask(SIG_SETMASK, &before, NULL);

    if (result < 0 && result != -EPERM && change->part && change_is_of_file(change))
        map_put(job->pool, &job->halted, change->git_dir,
                pool_format(job->pool, "it has to wait for %s", change->path));
    if (reason || result < 0 || !removes || !change->guest.mode)
        report(job, change, result < 0 ? reason_for(result) : reason);
}

static void apply_pass(struct application *job, int pass)
{
    struct path_change **items = job->writer.changes->items.items;
    size_t count = job->writer.changes->items.count;

    for (size_t i = count; i--;)
        if (items[i]->is_chosen && pass_of(items[i]) == pass && needs_room(items[i]))
            apply_one(job, items[i], true);
    for (size_t i = 0; i < count; i++)
        if (items[i]->is_chosen && pass_of(items[i]) == pass)
            apply_one(job, items[i], false);
}

static int compare_texts(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static int compare_refusals(const void *left, const void *right)
{
    return strcmp((*(const struct refusal *const *)left)->path,
                  (*(const struct refusal *const *)right)->path);
}

static void end_application(struct application *job)
{
    writer_close(&job->writer);
}

int apply_changes(struct changes *changes, bool force, struct applied *applied, struct error *err)
{
    __attribute__((cleanup(end_application))) struct application job = {.pool = changes->pool,
                                                                        .applied = applied};

    if (writer_open(&job.writer, changes, force, err) < 0)
        return -1;
    for (int pass = 0; pass < PASSES; pass++)
        apply_pass(&job, pass);
    for (size_t i = changes->items.count; i--;) {
        struct path_change *change = changes->items.items[i];

        if (change->is_applied && S_ISDIR(change->guest.mode) && !change->is_left)
            change->is_applied = writer_set_directory_mode(&job.writer, change) == 0;
    }
    if (applied->paths.count)
        qsort(applied->paths.items, applied->paths.count, sizeof(void *), compare_texts);
    if (applied->refused.count)
        qsort(applied->refused.items, applied->refused.count, sizeof(void *), compare_refusals);
    FOR_EACH (note, applied->notes)
        log_line("%s", note);

    /* The renames too must be on the disk before the store lets go of anything. */
    AUTO_CLOSE int root = changes_open_parent(changes, false, ".");
    return syncfs(root) < 0 ? error_errno(err, "cannot sync %s", changes->root.host) : 0;
}
