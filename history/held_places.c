#include "history/held_places.h"

#include <fcntl.h>
#include <sys/file.h>
#include <time.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/paths.h"
#include "history/store.h"

#define UNUSED_MAX_S (24L * 3600)
#define OWNERS_UNUSED_MAX_S (365 * UNUSED_MAX_S)

const char *held_path_of_share(struct pool *pool, int root, struct error *err)
{
    const char *history = history_path(pool, root, err);

    return history
               ? pool_adopt(pool,
                            paths_user(PATHS_STATE,
                                       pool_format(pool, HELD_DIRECTORY "/%s", paths_name(history)),
                                       err))
               : NULL;
}

int held_open_to_serve(struct held *store, const char *path, struct error *err)
{
    for (;;) {
        AUTO_CLOSE int top = file_open_dir(path, err);
        struct stat file;

        if (top < 0)
            return -1;
        if (TEMP_FAILURE_RETRY(flock(top, LOCK_SH)) < 0 || fstat(top, &file) < 0)
            return error_errno(err, "cannot lock %s", path);
        if (!file.st_nlink) /* it has just been pruned */
            continue;

        int result = held_open(store, fd_take(&top));
        return result < 0 ? error_code(err, -result, "cannot use %s", path) : 0;
    }
}

static bool remembers_owners(int top)
{
    struct stat table;

    return fstatat(top, HELD_OWNERS, &table, AT_SYMLINK_NOFOLLOW) == 0 &&
           MAX(table.st_atime, table.st_mtime) > time(NULL) - OWNERS_UNUSED_MAX_S;
}

void held_prune(void)
{
    AUTO_POOL struct pool pool = {0};
    struct texts names = {0};
    struct error err;
    const char *all = pool_adopt(&pool, paths_user(PATHS_STATE, HELD_DIRECTORY, &err));

    if (!all || file_list(&pool, AT_FDCWD, all, &names, &err) < 0)
        return;
    FOR_EACH (name, names) {
        const char *path = pool_format(&pool, "%s/%s", all, name);
        struct held store = {open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC), -1, -1};
        struct stat top;

        if (fstat(store.top, &top) == 0 && top.st_ctime < time(NULL) - UNUSED_MAX_S &&
            flock(store.top, LOCK_EX | LOCK_NB) == 0 && held_open(&store, store.top) == 0 &&
            !held_has_entries(store.new) && !held_has_entries(store.bases) &&
            !remembers_owners(store.top))
            file_remove_tree(path, &err);
        held_close(&store);
    }
}
