#include "core/snapshots.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/file.h"
#include "core/clone.h"
#include "core/history/history.h"
#include "core/launch.h"
#include "core/lifecycle.h"
#include "core/review/review.h"
#include "core/sandboxes.h"
#include "spec/state.h"

#define SNAPSHOT_FORMAT 2
#define SNAPSHOT_FILE "snapshot.json"
#define DRAFT ".draft"
#define HELD_DRAFT ".held"

struct snapshot_file {
    uint64_t format, created_ns;
    struct texts set_up; /* as in the sandbox's record */
    bool is_all_set_up;  /* format 1 says no more than that */
    bool has_history;    /* changes to its shares were being kept */
};

/* clang-format off */
static const struct shape file_shape = SHAPE(snapshot_file,
    MEMBER(snapshot_file, format, "format", 0),
    MEMBER(snapshot_file, created_ns, "created-ns", 0),
    MEMBER(snapshot_file, set_up, "on-create", 0),
    MEMBER(snapshot_file, has_history, "history", MEMBER_SPARSE),
    MEMBER(snapshot_file, is_all_set_up, "set-up", MEMBER_SPARSE));

const struct shape snapshot_shape = SHAPE(snapshot,
    MEMBER(snapshot, label, "label", 0),
    MEMBER(snapshot, created, "created", 0),
    MEMBER(snapshot, created_ns, "created-ns", 0),
    MEMBER(snapshot, has_memory, "memory", 0),
    MEMBER(snapshot, size, "size", 0));
/* clang-format on */

/* A sandbox's directory of snapshots, locked: so one draft's name is enough. */
struct store {
    struct pool *pool;
    const char *name, *path, *draft;
    const struct spec *spec;
    int dir, sandbox;
};

static void store_close(struct store *store)
{
    fd_close(&store->dir);
    fd_close(&store->sandbox);
}

#define STORE(variable)                                                                            \
    __attribute__((cleanup(store_close))) struct store variable = {.dir = -1, .sandbox = -1}

static int store_open(struct store *store, struct pool *pool, const char *name, struct error *err)
{
    const struct record *record = sandboxes_record(pool, name, err);

    if (!record)
        return -1;
    if (!record->kept)
        return error_usage(err, "only a kept sandbox can be saved: use --persist or --name");
    store->pool = pool;
    store->name = name;
    store->spec = record_spec(pool, record);
    if ((store->sandbox = state_open(name, err)) < 0 ||
        !(store->path = state_path(pool, pool_format(pool, "%s/" STATE_SNAPSHOTS, name), err)) ||
        (store->dir = file_open_dir(store->path, err)) < 0)
        return -1;
    store->draft = pool_format(pool, "%s/" DRAFT, store->path);
    if (TEMP_FAILURE_RETRY(flock(store->dir, LOCK_EX)) < 0)
        return error_errno(err, "cannot lock %s", store->path);
    return 0;
}

static int check_label(const char *label, struct error *err)
{
    if (record_check_name(label, err) == 0)
        return 0;
    return error_usage(err, "'%.100s' cannot name a snapshot: use " RECORD_NAME_RULE, label);
}

static int open_snapshot(const struct store *store, const char *label, struct error *err)
{
    if (check_label(label, err) < 0)
        return -1;

    int fd = openat(store->dir, label, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return error_of(err, ERROR_NOT_FOUND, "%s has no snapshot named %s", store->name, label);
    return fd < 0 ? error_errno(err, "cannot open the snapshot %s", label) : fd;
}

/* One whose own file cannot be read still has a disk to restore. */
static struct snapshot_file read_file(const struct store *store, int snapshot)
{
    const struct snapshot_file *file =
        shape_load(&file_shape, snapshot, SNAPSHOT_FILE, store->pool, &(struct error){0});

    return file ? *file : (struct snapshot_file){0};
}

static const struct snapshot *describe(const struct store *store, const char *label,
                                       struct error *err)
{
    AUTO_CLOSE int snapshot = open_snapshot(store, label, err);
    struct stat disk = {0}, memory = {0};

    if (snapshot < 0)
        return NULL;
    fstatat(snapshot, STATE_DISK, &disk, 0);
    fstatat(snapshot, STATE_MEMORY, &memory, 0);

    uint64_t created = read_file(store, snapshot).created_ns;
    uint64_t size = (uint64_t)(disk.st_blocks + memory.st_blocks) * S_BLKSIZE;
    return POOL_COPY(store->pool, (struct snapshot){label, created / NS_PER_S, created, size,
                                                    memory.st_nlink > 0});
}

static int compare_age(const void *left, const void *right)
{
    uint64_t one = (*(const struct snapshot *const *)left)->created_ns;
    uint64_t other = (*(const struct snapshot *const *)right)->created_ns;

    return (one > other) - (one < other);
}

static int describe_all(const struct store *store, struct snapshots *list, struct error *err)
{
    struct texts labels = {0};

    if (file_list(store->pool, AT_FDCWD, store->path, &labels, err) < 0)
        return -1;
    FOR_EACH (label, labels) {
        const struct snapshot *snapshot = describe(store, label, err);

        if (snapshot)
            APPEND(store->pool, list, snapshot);
    }
    if (list->count)
        qsort(list->items, list->count, sizeof(void *), compare_age);
    return 0;
}

int snapshots_list(struct caller *caller, const char *name, struct snapshots *list,
                   struct error *err)
{
    STORE(store);

    return store_open(&store, caller->pool, name, err) < 0 ? -1 : describe_all(&store, list, err);
}

static void warn_of_shares(struct caller *caller, const struct spec *spec, const char *consequence)
{
    bool is_live = spec->workspace && spec->workspace_mode == WORKSPACE_LIVE;

    FOR_EACH (mount, spec->mounts)
        is_live |= !mount->read_only;
    if (is_live)
        caller_notice(caller, "warning: live shares are not included: %s", consequence);
}
#define ON_RESTORE "a restore leaves the host's files as they are, unless it is --with-workspace"

static void warn_of_lock(struct caller *caller, const char *name)
{
    caller_warn(
        caller,
        "warning: only the disk of %s is copied, and not its processes: one of them holds a "
        "lock on a shared file, which `agentvm-kvm logs %s` names",
        name, name);
}

static int fill_draft(const struct store *store, struct error *err)
{
    AUTO_CLOSE int draft =
        file_remove_tree(store->draft, err) < 0 ? -1 : file_open_dir(store->draft, err);
    uint64_t instant;

    if (draft < 0 || clone_capture(store->name, store->sandbox, draft, &instant, err) < 0)
        return -1;

    const struct record *record = state_read_record(store->pool, store->sandbox, store->name, err);
    if (!record)
        return -1;

    struct snapshot_file file = {SNAPSHOT_FORMAT, instant, .has_history = !store->spec->no_undo,
                                 .set_up = record->set_up};
    return shape_store(&file_shape, &file, draft, SNAPSHOT_FILE, err);
}

static int save(const struct store *store, const char *label, bool replaces, struct error *err)
{
    bool exists = faccessat(store->dir, label, F_OK, 0) == 0;

    if (exists && !replaces)
        return error_of(err, ERROR_EXISTS,
                        "%s already has a snapshot named %s: --force replaces it", store->name,
                        label);
    int result = fill_draft(store, err);
    if (result == 0 &&
        (renameat2(store->dir, DRAFT, store->dir, label, exists ? RENAME_EXCHANGE : 0) < 0 ||
         fsync(store->dir) < 0))
        result = error_errno(err, "cannot store the snapshot %s", label);
    file_remove_tree(store->draft, &(struct error){0});
    return result;
}

static const char *label_for_now(struct pool *pool)
{
    uint64_t now = clock_wall_ns();
    char stamp[32];

    strftime(stamp, sizeof(stamp), "%Y%m%d-%H%M%S",
             gmtime_r(&(time_t){(time_t)(now / NS_PER_S)}, &(struct tm){0}));
    return pool_format(pool, "%s.%03u", stamp, (unsigned)(now / NS_PER_MS % 1000));
}

const struct snapshot *snapshots_save(struct caller *caller, const char *name, const char *label,
                                      bool replaces, struct error *err)
{
    STORE(store);

    label = label ?: label_for_now(caller->pool);
    if (check_label(label, err) < 0 || store_open(&store, caller->pool, name, err) < 0 ||
        save(&store, label, replaces, err) < 0)
        return NULL;

    const struct snapshot *snapshot = describe(&store, label, err);
    warn_of_shares(caller, store.spec, ON_RESTORE);
    if (snapshot && !snapshot->has_memory && state_is_locked(store.sandbox))
        warn_of_lock(caller, name);
    return snapshot;
}

int snapshots_remove(struct caller *caller, const char *name, const char *label, struct error *err)
{
    STORE(store);
    AUTO_CLOSE int snapshot =
        store_open(&store, caller->pool, name, err) < 0 ? -1 : open_snapshot(&store, label, err);

    if (snapshot < 0 || file_remove_tree(store.draft, err) < 0)
        return -1;
    if (renameat(store.dir, label, store.dir, DRAFT) < 0)
        return error_errno(err, "cannot remove the snapshot %s", label);
    return file_remove_tree(store.draft, err);
}

static int remove_held_draft(const struct store *store, struct error *err)
{
    return file_remove_tree(pool_format(store->pool, "%s/" HELD_DRAFT, store->path), err);
}

/* A snapshot of format 1 has none: its changes under review are on its disk. */
static int exchange_held(const struct store *store, struct error *err)
{
    if (renameat2(store->dir, HELD_DRAFT, store->sandbox, HELD_DIRECTORY, RENAME_EXCHANGE) < 0 &&
        (errno != ENOENT ||
         (renameat(store->dir, HELD_DRAFT, store->sandbox, HELD_DIRECTORY) < 0 &&
          renameat(store->sandbox, HELD_DIRECTORY, store->dir, HELD_DRAFT) < 0 && errno != ENOENT)))
        return error_errno(err, "cannot replace the changes of %s", store->name);
    return remove_held_draft(store, err);
}

/* At each step the sandbox has a whole disk, and no memory but that disk's own. */
static int put_in_place(const struct store *store, int snapshot, struct texts set_up,
                        struct error *err)
{
    bool had_guest = state_is_locked(store->sandbox) || state_has_memory(store->sandbox);
    AUTO_CLOSE int lock = lifecycle_kill(store->name, err);
    struct record *record =
        lock < 0 ? NULL : state_read_record(store->pool, store->sandbox, store->name, err);

    if (!record || state_drop_memory(store->sandbox, err) < 0 || exchange_held(store, err) < 0)
        return -1;
    if (renameat(store->dir, DRAFT, store->sandbox, STATE_DISK) < 0)
        return error_errno(err, "cannot replace the disk of %s", store->name);
    record->set_up = set_up;
    if (!had_guest)
        record->layers.of[LAYER_UNTIL_STOP] = NULL;
    if (state_write_record(store->sandbox, record, err) < 0)
        return -1;
    return clone_memory(snapshot, store->sandbox, err);
}

static int check_history(const struct store *store, struct texts roots,
                         const struct snapshot_file *file, struct error *err)
{
    if (!file->has_history || store->spec->no_undo)
        return error_of(err, ERROR_REFUSED,
                        "no history of its shares has been kept since that snapshot");
    FOR_EACH (root, roots)
        if (history_check_whole(store->pool, root, file->created_ns, err) < 0)
            return -1;
    return 0;
}

static int undo_shares(struct caller *caller, const char *name, uint64_t since_ns,
                       struct error *err)
{
    struct undone undone = {0};

    if (history_undo(caller->pool, &(struct selection){.sandbox = name, .since_ns = since_ns},
                     &undone, err) < 0)
        return error_wrap(err, "the sandbox is restored, but not its shares");
    FOR_EACH (refusal, undone.left)
        caller_warn(caller, "left %s: %s", refusal->path, refusal->reason);
    return 0;
}

/* Returns whether it should now be started. */
static int restore(struct caller *caller, const char *name, const char *label, bool force,
                   bool with_shares, struct error *err)
{
    STORE(store);
    struct snapshots all = {0};

    if (store_open(&store, caller->pool, name, err) < 0 || describe_all(&store, &all, err) < 0)
        return -1;
    if (!label && !all.count)
        return error_of(err, ERROR_NOT_FOUND,
                        "%s has no snapshot: `agentvm-kvm snapshot save` makes one", name);
    label = label ?: all.items[all.count - 1]->label;

    AUTO_CLOSE int snapshot = open_snapshot(&store, label, err);
    if (snapshot < 0 || (!force && review_check_applied(caller, name, err) < 0))
        return -1;

    struct snapshot_file file = read_file(&store, snapshot);
    if (file.format > SNAPSHOT_FORMAT)
        return error_of(err, ERROR_REFUSED,
                        "a newer agentvm-kvm made the snapshot %s: upgrade to use it", label);

    struct texts roots = history_roots(caller->pool, store.spec);
    if (with_shares && check_history(&store, roots, &file, err) < 0)
        return -1;

    bool starts = state_is_locked(store.sandbox) || state_has_memory(snapshot);
    if (file_remove_tree(store.draft, err) < 0 || clone_disk(snapshot, store.dir, DRAFT, err) < 0 ||
        remove_held_draft(&store, err) < 0 ||
        clone_held(snapshot, store.dir, HELD_DRAFT, err) < 0 ||
        put_in_place(&store, snapshot, file.is_all_set_up ? store.spec->on_create : file.set_up,
                     err) < 0) {
        file_remove_tree(store.draft, &(struct error){0});
        return error_wrap(err, "cannot restore %s", label);
    }
    if (with_shares)
        return undo_shares(caller, name, file.created_ns, err) < 0 ? -1 : starts;
    warn_of_shares(caller, store.spec, ON_RESTORE);
    return starts;
}

int snapshots_restore(struct caller *caller, const char *name, const char *label, bool force,
                      bool with_shares, struct error *err)
{
    int starts = restore(caller, name, label, force, with_shares, err);

    return starts > 0 ? launch_start(caller, name, err) : starts;
}

/* The record comes last: until then the directory is debris. The host's ports are the original's.
 */
static int fill_fork(const struct store *store, const char *clone, int to, struct error *err)
{
    struct record *record = clone_capture(store->name, store->sandbox, to, &(uint64_t){0}, err) < 0
                                ? NULL
                                : state_read_record(store->pool, store->sandbox, store->name, err);
    struct texts shared = TEXTS(STATE_AUTHORITY, STATE_JOBS);
    struct options ports = {0};

    if (!record)
        return -1;
    FOR_EACH (file, shared)
        if (linkat(store->sandbox, file, to, file, 0) < 0 && errno != ENOENT)
            return error_errno(err, "cannot link to %s", file);
    for (enum layer layer = 0; layer < LAYERS; layer++)
        options_pick(store->pool, &ports, record->layers.of[layer], "publish", err);
    record->name = clone;
    record->created = (uint64_t)time(NULL);
    record->layers =
        layers_change(store->pool, record->layers, &(struct change){.removed = &ports});
    return state_write_record(to, record, err);
}

/* Returns whether the clone should now be started. */
static int make_fork(struct caller *caller, const char *name, const char *clone, struct error *err)
{
    STORE(store);
    const char *path =
        record_check_name(clone, err) < 0 ? NULL : state_path(caller->pool, clone, err);

    if (!path || store_open(&store, caller->pool, name, err) < 0)
        return -1;
    if (mkdir(path, 0700) < 0)
        return errno == EEXIST
                   ? error_of(err, ERROR_EXISTS, "there is already a sandbox named %s", clone)
                   : error_errno(err, "cannot make %s", path);

    AUTO_CLOSE int to = state_open(clone, err);
    AUTO_CLOSE int lock = to < 0 ? -1 : state_lock(to, err);
    if (lock < 0)
        return -1;
    if (fill_fork(&store, clone, to, err) < 0) {
        state_remove(clone, &(struct error){0});
        return -1;
    }
    warn_of_shares(caller, store.spec, "both sandboxes write to the same files on the host");
    if (store.spec->forwards.count)
        caller_notice(
            caller, "forwarded ports stay with %s: `agentvm-kvm forward add --name %s` adds others",
            name, clone);
    if (!state_has_memory(to) && state_is_locked(store.sandbox))
        warn_of_lock(caller, name);
    return state_has_memory(to) || state_is_locked(store.sandbox);
}

int snapshots_fork(struct caller *caller, const char *name, const char *clone, struct error *err)
{
    int starts = make_fork(caller, name, clone, err);

    if (starts > 0 && launch_start(caller, clone, err) < 0)
        return error_wrap(err, "%s is made, but did not start", clone);
    return MIN(starts, 0);
}
