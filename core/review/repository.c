#include "core/review/repository.h"

#include <fcntl.h>
#include <fnmatch.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/git.h"
#include "base/text.h"
#include "core/history/steps.h"
#include "core/repository_view.h"
#include "core/review/stage.h"
#include "core/review/weigh.h"

#define SYMBOLIC "ref: "
#define FAST_FORWARDED "refs/@(heads|remotes|notes)/*"

/* The first that matches a path within a git directory. */
static const struct {
    const char *pattern;
    enum git_part part;
} parts[] = {
    {"objects?(/*)", PART_OBJECT},
    {"refs?(/*)", PART_REF},
    {"packed-refs", PART_PACKED_REFS},
    {"reftable?(/*)", PART_REFTABLE},
    {"logs?(/*)", PART_LOG},
    {"HEAD", PART_HEAD},
    {"index", PART_INDEX},
    {"@(+([[:upper:]_])|@(rebase-merge|rebase-apply|sequencer)?(/*)|info/refs)", PART_STATE},
};

static bool matches(const char *pattern, const char *text)
{
    return fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

static const char *join(const struct changes *changes, const char *directory, const char *name)
{
    return pool_format(changes->pool, "%s/%s", directory, name);
}

static bool has(const struct changes *changes, const char *directory, const char *name)
{
    AUTO_FREE char *path = must_format("%s/%s", directory, name);

    return changes_stat(changes, path).st_mode;
}

/* Submodules and linked worktrees have theirs within another. */
static const char *git_dir_of(const struct changes *changes, const char *path)
{
    for (size_t length = path_git_length(path);; length += 1 + strcspn(path + length + 1, "/")) {
        AUTO_FREE char *start = must_format("%.*s", (int)length, path);

        if (!matches("/@(modules|worktrees)/*", path + length) && has(changes, start, "HEAD") &&
            (has(changes, start, "commondir") ||
             (has(changes, start, "objects") && has(changes, start, "refs"))))
            return pool_adopt(changes->pool, TAKE(start));
        if (!path[length])
            return NULL;
    }
}

static const char *name_of(const struct path_change *change)
{
    const char *rest = change->path + strlen(change->git_dir);

    return rest + (*rest == '/');
}

bool repository_is_lock(const char *path)
{
    return matches("*.lock", path);
}

bool repository_admits(struct changes *changes, struct path_change *change, mode_t host_mode)
{
    if (!change->is_git || !(change->git_dir = git_dir_of(changes, change->path)))
        return true;
    for (size_t i = 0; i < ARRAY_SIZE(parts) && !change->part; i++)
        if (matches(parts[i].pattern, name_of(change)))
            change->part = parts[i].part;
    if (repository_is_lock(change->path) || change->part == PART_PACKED_REFS)
        return false;
    /* In a live share the guest has removed all else of it already. */
    if (change->part == PART_STATE || !changes->record)
        return true;
    if (change->part == PART_PLAIN)
        return change->guest.mode;
    return S_ISREG(change->guest.mode) && !(change->part == PART_OBJECT && host_mode);
}

/* "" if it cannot be read. */
static char *text_of(const struct changes *changes, int fd)
{
    AUTO_CLOSE int held = fd;
    struct guard_content content = {0};

    return guard_read(held, &content) < 0 ? pool_alloc(changes->pool, 1)
                                          : pool_adopt(changes->pool, content.bytes);
}

static char *guests_text(const struct changes *changes, const struct path_change *change)
{
    return text_of(changes, openat(changes->stage, stage_name(change, SIDE_WANTED).text,
                                   O_RDONLY | O_CLOEXEC));
}

static char *hosts_text(const struct changes *changes, const struct path_change *change)
{
    return side_read(changes, change, SIDE_HOST).bytes;
}

/* Lines of "ID NAME", by name. */
static struct map parse_refs(struct pool *pool, char *text, struct texts *names)
{
    struct map refs = {0};

    for (char *line; (line = strsep(&text, "\n"));) {
        const char *id = strsep(&line, " ");

        if (line && text_begins(line, "refs/")) {
            map_put(pool, &refs, line, id);
            APPEND(pool, names, line);
        }
    }
    return refs;
}

void repository_unpack(const struct changes *changes, const struct path_change *packed,
                       struct packed_refs *refs)
{
    struct pool *pool = changes->pool;
    struct texts names = {0};
    struct map hosts = parse_refs(pool, hosts_text(changes, packed), &(struct texts){0});
    struct map bases =
        parse_refs(pool, side_read(changes, packed, SIDE_BASE).bytes, &(struct texts){0});
    struct map guests = parse_refs(pool, side_read(changes, packed, SIDE_GUEST).bytes, &names);

    FOR_EACH (name, names) {
        const char *id = map_get(&guests, name);
        struct packed_ref ref = {join(changes, packed->git_dir, name),
                                 pool_format(pool, "%.64s\n", id)};

        if (!text_equals(id, map_get(&hosts, name)) && !text_equals(id, map_get(&bases, name)) &&
            path_is_plain(ref.path))
            APPEND(pool, refs, POOL_COPY(pool, ref));
    }
}

struct plan {
    struct changes *changes;
    const char *git_dir, *common; /* which has the branches */
    struct LIST_OF(struct path_change) items;
    struct path_change *head, *index; /* or NULL */
    struct map refs;                  /* the host's */
    struct texts names;               /* of those */
    const char *current;              /* the host's branch, or "" */
    bool stays;                       /* the host's checkout does not follow the guest's */
    bool host_has_switched;           /* so the guest may have committed another branch's files */
    struct texts *notes;
    struct error *err;
};

static char *ask(const struct plan *plan, int worst_status, const char *const *words)
{
    const struct changes *changes = plan->changes;
    struct git git = {GIT_LOCAL, "/", join(changes, changes->root.host, plan->git_dir),
                      .worst_status = worst_status};

    return git_text(changes->pool, git, words, plan->err);
}

static bool is_id(const struct plan *plan, const char *text)
{
    return repository_parse_id(plan->changes->pool, text);
}

static bool is_ancestor(const struct plan *plan, const char *older, const char *newer)
{
    return ask(plan, 0,
               WORDS("-c", "core.commitGraph=false", "merge-base", "--is-ancestor", older, newer));
}

/* No ref can be both a name and a directory. */
static bool clashes(const struct plan *plan, const char *name)
{
    FOR_EACH (other, plan->names)
        if (guard_below(name, other) || guard_below(other, name))
            return true;
    return false;
}

/* The name has the commit in it, so nothing that landed earlier is overwritten. */
static void land(struct plan *plan, struct path_change *change, const char *id)
{
    struct pool *pool = plan->changes->pool;
    const char *name = name_of(change);
    const char *ref = pool_format(pool, "refs/agentvm/%s-%.12s",
                                  change == plan->head ? name : name + strlen("refs/"), id);

    change->lands_at = join(plan->changes, plan->common, ref);
    change->is_left = map_get(&plan->refs, ref);
    APPEND(pool, plan->notes,
           pool_format(pool, "%s stays as it is in %s: the sandbox's commits are at %s", name,
                       plan->git_dir, ref));
}

static bool is_taken(const struct path_change *change)
{
    return !change->is_left && !change->lands_at;
}

static void plan_ref(struct plan *plan, struct path_change *change)
{
    struct changes *changes = plan->changes;
    const char *name = name_of(change), *old = map_get(&plan->refs, name);
    const char *id = text_trim(guests_text(changes, change));
    bool is_new = !old && !change->host.mode && !clashes(plan, name);
    bool is_held =
        (plan->stays && strcmp(name, plan->current) == 0) || (plan->host_has_switched && !is_new);

    if (text_equals(old, id)) {
        change->is_left = change->host_has_it = true;
        return;
    }
    if (!is_id(plan, id)) {
        change->is_left = !is_new || !text_begins(id, SYMBOLIC);
    } else if (old && is_ancestor(plan, id, old)) {
        change->is_left = true;
        APPEND(changes->pool, plan->notes,
               pool_format(changes->pool,
                           "%s stays as it is in %s: the sandbox's is behind it, at %s", name,
                           plan->git_dir, id));
    } else if (is_held ||
               !(is_new || (old && matches(FAST_FORWARDED, name) && is_ancestor(plan, old, id)))) {
        land(plan, change, id);
    }
    map_put(changes->pool, &changes->planned_refs, change->path, change);
}

/* The change that would move a branch, once that is planned. */
static const struct path_change *planned(const struct plan *plan, const char *name)
{
    return map_get(&plan->changes->planned_refs, join(plan->changes, plan->common, name));
}

/* The guest has had its own of these since it first changed the index: see devices/fs/branch.c. */
static bool host_has_written(const struct plan *plan, const char *git_dir, const char *name)
{
    const struct path_change *change =
        map_get(&plan->changes->by_path, join(plan->changes, git_dir, name));

    return change && change->host_changed;
}

/* Whether only a detached HEAD holds some commit, and the guest's `head` would not. */
static bool would_orphan(const struct plan *plan, const char *head)
{
    return !*plan->current &&
           !text_equals("", ask(plan, 0,
                                WORDS("rev-list", "-1", "HEAD", "--not", "--glob=refs/*",
                                      is_id(plan, head) ? head : NULL)));
}

static void plan_checkout(struct plan *plan)
{
    const char *head = plan->head ? text_trim(guests_text(plan->changes, plan->head)) : NULL;
    const char *wanted = !head                         ? plan->current
                         : text_begins(head, SYMBOLIC) ? head + strlen(SYMBOLIC)
                                                       : "";
    plan->host_has_switched = host_has_written(plan, plan->git_dir, "HEAD");

    bool host_has_moved = plan->host_has_switched ||
                          host_has_written(plan, plan->git_dir, "logs/HEAD") ||
                          host_has_written(plan, plan->common, plan->current);
    bool index_is_newer = plan->index && plan->index->host_changed;

    /* A commit changes the index too, but leaves nothing staged. */
    plan->stays = (index_is_newer &&
                   !ask(plan, 0, WORDS("diff-index", "--cached", "--quiet", "HEAD", "--"))) ||
                  (head && (host_has_moved || would_orphan(plan, head)));
    plan->stays |= plan->host_has_switched;
    FOR_EACH (change, plan->items)
        if (change->part == PART_REF && strcmp(name_of(change), wanted) == 0)
            plan_ref(plan, change);

    const struct path_change *branch = planned(plan, wanted);
    plan->stays |= branch && !is_taken(branch);
    FOR_EACH (change, plan->items)
        if (change->part == PART_REF && strcmp(name_of(change), wanted) != 0)
            plan_ref(plan, change);
    if (head && plan->stays && is_id(plan, head)) {
        land(plan, plan->head, head);
    } else if (head && plan->stays) {
        plan->head->is_left = true;
        APPEND(plan->changes->pool, plan->notes,
               pool_format(plan->changes->pool,
                           "HEAD stays as it is in %s: the sandbox is on %.200s", plan->git_dir,
                           wanted));
    }
    if (plan->index)
        plan->index->is_left =
            plan->stays || (!head && !branch && (index_is_newer || host_has_moved));
}

static bool takes_log(const struct plan *plan, const struct path_change *change)
{
    const char *name = name_of(change) + strlen("logs");
    const struct path_change *ref = *name ? planned(plan, name + 1) : NULL;
    const char *hosts = hosts_text(plan->changes, change);

    if (strcmp(name, "/HEAD") == 0 ? plan->stays : ref && !is_taken(ref))
        return false;
    return strlen(hosts) == (size_t)change->host.size &&
           text_begins(guests_text(plan->changes, change), hosts);
}

static int check_arrived(const struct plan *plan, const struct path_change *change)
{
    const char *id = text_trim(guests_text(plan->changes, change));

    if (is_id(plan, id) && !ask(plan, 0,
                                WORDS("rev-list", "--quiet", "--objects",
                                      "--missing=allow-promisor", id, "--not", "--all")))
        return error_wrap(plan->err, "the objects of %s are not all on the host", name_of(change));
    return 0;
}

int repository_plan(struct changes *changes, const char *git_dir, struct texts *notes,
                    struct error *err)
{
    struct plan plan = {changes, git_dir, git_dir, .notes = notes, .err = err};
    size_t top = path_git_length(git_dir);
    const char *linked = top ? strstr(git_dir + top, "/worktrees/") : NULL;

    if (linked)
        plan.common = pool_format(changes->pool, "%.*s", (int)(linked - git_dir), git_dir);
    FOR_EACH (change, changes->items) {
        if (!change->is_chosen || !text_equals(change->git_dir, git_dir) || !change->part)
            continue;
        if (change->objection)
            return error_set(err, "it has to wait for %s", change->path);
        if (change->part == PART_REFTABLE)
            return error_set(err, "refs in a reftable cannot be applied");
        if ((change->part == PART_REF || change->part == PART_HEAD) &&
            check_arrived(&plan, change) < 0)
            return -1;
        if (change->part == PART_HEAD)
            plan.head = change;
        if (change->part == PART_INDEX)
            plan.index = change;
        APPEND(changes->pool, &plan.items, change);
    }

    char *listed = ask(&plan, 0, WORDS("for-each-ref", "--format=%(objectname) %(refname)"));
    if (!listed || !(plan.current = ask(&plan, 1, WORDS("symbolic-ref", "-q", "HEAD"))))
        return -1;
    plan.refs = parse_refs(changes->pool, listed, &plan.names);
    plan_checkout(&plan);

    bool takes_index = plan.index && !plan.index->is_left;
    FOR_EACH (change, plan.items) {
        if (change->part == PART_LOG)
            change->is_left = !takes_log(&plan, change);
        if (change->part == PART_STATE)
            change->is_left =
                plan.stays || change->host_changed || (!change->guest.mode && !takes_index);
    }
    return 0;
}
