/*
 * What the guest sees at a name: its own version in the store of held changes (history/held.h), or
 * else the host's, unless it has removed that or may not see it.
 */
#include <fcntl.h>

#include "base/clock.h"
#include "base/fd.h"
#include "devices/fs/server.h"

/* `apply` and other sandboxes change the store too, so the answer lasts as the cache does. */
bool view_is_plain(struct fs *fs, const struct node *directory)
{
    struct fs_share *share = &fs->shares[directory->share];

    if (directory->held || share->holds_all)
        return false;
    if (share->store.top >= 0 && share->store_use == STORE_UNKNOWN) {
        fs_cache_begin(fs);
        share->store_use =
            held_has_entries(share->store.new) || held_has_entries(share->store.bases)
                ? STORE_USED
                : STORE_EMPTY;
    }
    return share->store_use != STORE_USED;
}

/* In a live share, a directory that the guest has removed is back once anything is put in it. */
static bool is_masked(struct fs *fs, const struct node *directory, const char *name,
                      const struct statx *host)
{
    const struct fs_share *share = &fs->shares[directory->share];
    struct guard_path path;
    struct held_base base;

    if (node_path(fs, directory, name, &path) < 0 ||
        !held_has_base(&share->store, guard_path_relative(&path)))
        return false;
    if (share->holds_all)
        return true;

    AUTO_CLOSE int record =
        held_read_base(&share->store, held_base_name(guard_path_relative(&path)).text, &base, NULL);
    return record >= 0 && held_base_stands(&base, host->stx_mode, clock_ns_of(host->stx_ctime));
}

static int find_in(struct fs *fs, struct fs_entry *entry, bool held)
{
    entry->held = held;
    entry->fd = node_layer(fs, entry->directory, held);
    return entry->fd < 0 ? entry->fd : fs_stat(entry->fd, entry->name, &entry->file);
}

int view_find_host(struct fs *fs, struct node *directory, const char *name, struct fs_entry *entry)
{
    *entry = (struct fs_entry){directory, .name = name};

    int result = find_in(fs, entry, false);
    if (result == 0 && shadows_hide(fs, entry))
        return -ENOENT;
    return entry->fd >= 0 && policy_hides(fs, directory, name) ? -ENOENT : result;
}

int view_find_held(struct fs *fs, struct node *directory, const char *name, struct fs_entry *entry)
{
    *entry = (struct fs_entry){directory, .name = name};
    return view_is_plain(fs, directory) ? -ENOENT : find_in(fs, entry, true);
}

int view_find(struct fs *fs, struct node *directory, const char *name, struct fs_entry *entry)
{
    struct fs_entry own;
    int of_own = view_find_held(fs, directory, name, &own);

    if (of_own < 0 && of_own != -ENOENT)
        return of_own;
    /* A scaffold that the guest has had for its directory stays that, as a shell may stand in it.
     */
    if (of_own == 0 &&
        (own.file.stx_mode != HELD_SCAFFOLD || node_find(fs, directory->share, &own.file))) {
        *entry = own;
        return 0;
    }

    int result = view_find_host(fs, directory, name, entry);
    if (result == -ENOENT && of_own == 0 && holding_drop_ended_operation(fs, &own))
        return -ENOENT;
    if (result == 0 && !view_is_plain(fs, directory) &&
        is_masked(fs, directory, name, &entry->file))
        result = -ENOENT;
    if (of_own == 0 && (result < 0 || !S_ISDIR(entry->file.stx_mode))) {
        *entry = own;
        return 0;
    }
    return result;
}

bool view_overrides(struct fs *fs, struct node *directory, const char *name)
{
    struct fs_entry entry;

    if (view_is_plain(fs, directory))
        return false;
    if (view_find_held(fs, directory, name, &entry) == 0)
        return entry.file.stx_mode != HELD_SCAFFOLD;
    if (view_find_host(fs, directory, name, &entry) < 0)
        entry.file.stx_mode = S_IFREG;
    return is_masked(fs, directory, name, &entry.file);
}

/* Programs tell by its time that a directory has other entries. */
void view_adjust_times(struct fs *fs, struct node *directory, struct statx *file)
{
    struct fs_entry scaffold = {0};

    if (directory->held || directory->role != NODE_HOST || view_is_plain(fs, directory) ||
        (directory->parent
             ? view_find_held(fs, directory->parent, directory->name, &scaffold)
             : fs_stat(fs->shares[directory->share].store.new, "", &scaffold.file)) < 0)
        return;
    if (clock_ns_of(scaffold.file.stx_mtime) > clock_ns_of(file->stx_mtime))
        file->stx_mtime = file->stx_ctime = scaffold.file.stx_mtime;
}

/* A snapshot's store is a copy, and `apply` may have emptied that of a suspended guest. */
void view_find_again(struct fs *fs, struct node *node)
{
    struct statx own = {0}, host = {0};
    AUTO_CLOSE int in_store = node_open_path(fs, node, true);
    AUTO_CLOSE int in_share = node_open_path(fs, node, false);

    fs_stat(in_store, "", &own);
    fs_stat(in_share, "", &host);

    bool held = own.stx_mode && !(own.stx_mode == HELD_SCAFFOLD && S_ISDIR(host.stx_mode));
    const struct statx *file = held ? &own : &host;
    if (!((file->stx_mode ^ node->mode) & S_IFMT) && (held || !policy_hides(fs, node, NULL)) &&
        !node_find(fs, node->share, file))
        node_become(fs, node, file, held);
}
