#include "core/review/changes.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/paths.h"
#include "core/history/steps.h"
#include "core/review/repository.h"
#include "core/review/weigh.h"
#include "core/sandboxes.h"
#include "core/workspace.h"
#include "guard/spec.h"
#include "history/held_places.h"
#include "spec/state.h"

#define SKIMMED_MAX 2000 /* changes to the host's files: a command waits for them */

int changes_open_path(const struct changes *changes, bool held, const char *path, int flags)
{
    struct guard_root root = {held ? changes->store.new : changes->root.fd, .host = "/"};
    struct guard_path whole;
    int result = guard_path_init(&whole, &root, path) ?: guard_path_open(&whole, flags);

    if (result < 0)
        errno = -result;
    return MAX(result, -1);
}

int changes_open_parent(const struct changes *changes, bool held, const char *path)
{
    AUTO_FREE char *copy = must_format("%s", path);

    return changes_open_path(changes, held, dirname(copy), O_RDONLY | O_DIRECTORY);
}

struct stat changes_stat(const struct changes *changes, const char *path)
{
    AUTO_CLOSE int fd = changes_open_path(changes, false, path, O_PATH);
    struct stat file;

    return fd < 0 || fstat(fd, &file) < 0 ? (struct stat){0} : file;
}

const char *changes_identity(struct pool *pool, const struct stat *file)
{
    return pool_format(pool, "%" PRIx64 ".%" PRIx64 ".%" PRIx64 ".%o", file->st_ino,
                       (uint64_t)file->st_size, clock_ns_of(file->st_ctim), file->st_mode);
}

static struct path_change *change_at(struct changes *changes, const char *path, struct error *err)
{
    struct path_change *change = (struct path_change *)map_get(&changes->by_path, path);

    if (change)
        return change;
    if (changes->items.count == CHANGES_MAX)
        return AS_NULL(error_set(err, "the changes are to over %d files", CHANGES_MAX));
    change = POOL_COPY(changes->pool, (struct path_change){path, .identity = ""});
    APPEND(changes->pool, &changes->items, change);
    map_put(changes->pool, &changes->by_path, path, change);
    return change;
}

static int read_entry(struct changes *changes, int directory, const char *name, const char *path,
                      struct stat *file, struct error *err)
{
    if (fstatat(directory, name, file, AT_SYMLINK_NOFOLLOW) < 0) {
        file->st_mode = 0; /* a running guest has removed it meanwhile */
        return errno == ENOENT ? 0 : error_errno(err, "cannot examine the guest's %s", path);
    }
    if (file->st_mode == HELD_SCAFFOLD) {
        APPEND(changes->pool, &changes->scaffolds, path);
        return 0;
    }

    struct path_change *change = change_at(changes, path, err);
    if (!change)
        return -1;
    change->guest = (struct stamp){(uint64_t)file->st_size, file->st_mtim, file->st_mode,
                                   (uint32_t)file->st_nlink};
    change->written_ns = clock_ns_of(file->st_ctim);
    change->identity = changes_identity(changes->pool, file);
    return 0;
}

static int read_new(struct changes *changes, bool skims, struct error *err)
{
    struct pool *pool = changes->pool;
    struct texts queue = {0};

    APPEND(pool, &queue, ".");
    for (size_t i = 0; i < queue.count; i++) {
        const char *parent = queue.items[i];
        AUTO_CLOSE int directory = changes_open_path(changes, true, parent, O_PATH | O_DIRECTORY);
        struct texts names = {0};

        if (directory < 0 && (errno == ENOENT || errno == ENOTDIR))
            continue;
        if (file_list(pool, directory, ".", &names, err) < 0 && err->code != ENOENT)
            return error_wrap(err, "the guest's %s", parent);
        FOR_EACH (name, names) {
            const char *path = i ? pool_format(pool, "%s/%s", parent, name) : name;
            struct stat file = {0};

            if (strlen(changes->root.host) + 1 + strlen(path) >= PATH_MAX)
                changes->unreachable = path;
            else if (read_entry(changes, directory, name, path, &file, err) < 0)
                return -1;
            if (S_ISDIR(file.st_mode) && (!skims || S_ISDIR(changes_stat(changes, path).st_mode)))
                APPEND(pool, &queue, path);
        }
    }
    return 0;
}

/* One that a crash of the host has cut short is dropped: its file is then a conflict, or is back.
 */
static int read_bases(struct changes *changes, bool skims, struct error *err)
{
    struct texts names = {0};

    if (file_list(changes->pool, changes->store.bases, ".", &names, err) < 0)
        return -1;
    if (skims && names.count > SKIMMED_MAX)
        return error_set(err, "there are too many changes to skim");
    FOR_EACH (name, names) {
        char path[PATH_MAX];
        struct held_base base;
        struct stat file;
        AUTO_CLOSE int record = held_read_base(&changes->store, name, &base, path);

        if (record < 0 && record != -EBADMSG && record != -ENOENT && record != -ENXIO)
            return error_code(err, -record, "cannot read %s/base/%s", changes->store_path, name);
        if (record < 0 || !path_is_plain(path) || strcmp(held_base_name(path).text, name) != 0) {
            unlinkat(changes->store.bases, name, 0);
            continue;
        }

        struct path_change *change =
            change_at(changes, pool_format(changes->pool, "%s", path), err);
        if (!change)
            return -1;
        change->base = base;
        change->has_base = true;
        if (fstat(record, &file) == 0)
            change->based_ns = clock_ns_of(file.st_mtim);
    }
    return 0;
}

static int compare_paths(const void *left, const void *right)
{
    return strcmp((*(struct path_change *const *)left)->path,
                  (*(struct path_change *const *)right)->path);
}

/* Each as a loose ref, unless the guest has one of that name, which counts for more. */
static int add_packed_refs(struct changes *changes, struct error *err)
{
    struct packed_refs refs = {0};

    FOR_EACH (change, changes->items)
        if (change->part == PART_PACKED_REFS && change->weight == WEIGHT_MOOT)
            repository_unpack(changes, change, &refs);
    FOR_EACH (ref, refs) {
        const struct path_change *loose = map_get(&changes->by_path, ref->path);

        if (loose ? loose->guest.mode : changes_stat(changes, ref->path).st_mode)
            continue;

        struct path_change *change = change_at(changes, ref->path, err);
        if (!change)
            return -1;
        change->guest = (struct stamp){strlen(ref->content), .mode = S_IFREG | 0644};
        change->text = change->identity = ref->content;
        weigh_change(changes, change);
    }
    return 0;
}

int changes_load(struct changes *changes, bool skims, struct error *err)
{
    size_t number = 0;

    if (changes->store.top < 0)
        return 0;
    /* In this order, since a file arrives before its base. */
    if (read_bases(changes, skims, err) < 0 || read_new(changes, skims, err) < 0)
        return -1;
    if (!changes->items.count)
        return 0;

    const struct spec *spec =
        changes->record ? record_spec(changes->pool, changes->record) : &(struct spec){0};
    changes->guard.git = !spec->no_git_guard;
    guard_add_autorun(&changes->guard);
    if (guard_add_root(&changes->guard, spec, &changes->root, true, err) < 0)
        return -1;
    FOR_EACH (change, changes->items)
        weigh_change(changes, change);
    if (add_packed_refs(changes, err) < 0)
        return -1;
    qsort(changes->items.items, changes->items.count, sizeof(void *), compare_paths);
    FOR_EACH (change, changes->items)
        change->number = number++;
    return 0;
}

static const char *relative_of(const struct changes *changes, const char *given)
{
    const char *wanted = workspace_locate(changes->pool, changes->root.host, given);

    return strcmp(wanted, changes->root.host) == 0 ? "" : guard_below(wanted, changes->root.host);
}

int changes_choose(struct changes *changes, struct texts paths, enum weight at_most,
                   struct error *err)
{
    struct texts top = TEXTS(changes->root.host), given = paths.count ? paths : top;
    const char *unmatched = NULL;

    FOR_EACH (text, given) {
        const char *wanted = *text ? relative_of(changes, text) : NULL;
        bool found = wanted && !*wanted;

        if (wanted && *wanted)
            APPEND(changes->pool, &changes->asked_for, wanted);
        FOR_EACH (change, changes->items) {
            if (!wanted || (*wanted && !paths_is_within(change->path, wanted)))
                continue;
            change->is_meant = true;
            change->is_chosen = change->weight == WEIGHT_REAL;
            found |= change->weight <= at_most;
        }
        unmatched = unmatched ?: found ? NULL : text;
    }
    return unmatched ? error_of(err, ERROR_NOT_FOUND, "no change is held back at '%s'", unmatched)
                     : 0;
}

size_t changes_count_files(const struct changes *changes)
{
    size_t count = changes->unreachable != NULL;

    FOR_EACH (change, changes->items)
        count += change->weight == WEIGHT_REAL && change_is_of_file(change);
    return count;
}

static int open_root(struct changes *changes, const struct review_place *place, struct error *err)
{
    changes->root.fd = open(place->root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (changes->root.fd < 0 && errno == ENOENT && place->sandbox)
        return error_of(err, ERROR_NOT_FOUND,
                        "the workspace %s is gone. If you have moved it: `agentvm-kvm update %s "
                        "--workspace DIR`",
                        place->root, place->sandbox);
    if (changes->root.fd < 0 ||
        !(changes->root.host = pool_adopt(changes->pool, realpath(place->root, NULL))))
        return error_errno(err, "cannot open %s", place->root);
    return 0;
}

int changes_open(struct pool *pool, struct changes *changes, const struct review_place *place,
                 struct error *err)
{
    *changes = (struct changes){pool, .root = {.fd = -1, .guest = GUEST_WORKSPACE},
                                .store = HELD_NONE, .stage = -1, .stage_lock = -1};
    if ((place->sandbox && !(changes->record = sandboxes_record(pool, place->sandbox, err))) ||
        open_root(changes, place, err) < 0)
        return -1;

    const char *path = changes->store_path =
        place->sandbox
            ? state_path(pool, pool_format(pool, "%s/" HELD_DIRECTORY, place->sandbox), err)
            : held_path_of_share(pool, changes->root.fd, err);
    int top = path ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (top < 0)
        return !path ? -1 : errno == ENOENT ? 0 : error_errno(err, "cannot open %s", path);

    int result = held_open(&changes->store, top);
    return result < 0 ? error_code(err, -result, "cannot use %s", path) : 0;
}

int changes_lock(struct changes *changes, bool waits, struct error *err)
{
    if (changes->store.top >= 0 &&
        TEMP_FAILURE_RETRY(flock(changes->store.bases, LOCK_EX | (waits ? 0 : LOCK_NB))) < 0)
        return error_errno(err, "cannot lock %s", changes->store_path);
    return 0;
}

void changes_free(struct changes *changes)
{
    if (!changes->pool)
        return;
    if (changes->stage_path)
        file_remove_tree(changes->stage_path, &(struct error){0});
    guard_free(&changes->guard);
    fd_close(&changes->stage);
    fd_close(&changes->stage_lock);
    fd_close(&changes->root.fd);
    held_close(&changes->store);
    changes->pool = NULL;
}
