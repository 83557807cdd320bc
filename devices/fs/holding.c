/*
 * Changes that are held back: they are made in the store (history/held.h), after a copy of the
 * host's file has gone there, and a record of what that was.
 *
 * The copy always comes before the record. If this process is killed between the two, the guest has
 * a file of its own that `apply` takes for a conflict, and has lost nothing.
 */
#include <fcntl.h>
#include <stdio.h>

#include "base/fd.h"
#include "base/file.h"
#include "devices/fs/server.h"
#include "history/held_reads.h"

/* A deeper directory gives EXDEV, on which `mv` moves its files one by one. */
#define MOVED_DEPTH_MAX 128

static struct fs_share *share_of(struct fs *fs, const struct node *node)
{
    return &fs->shares[node->share];
}

int holding_covers(struct fs *fs, struct node *directory, const char *name, mode_t type)
{
    const struct fs_share *share = share_of(fs, directory);
    struct guard_path path;
    int result = policy_path(fs, directory, name, &path);

    if (result < 0 || share->holds_all)
        return result ?: 1;
    if (guard_covers(&fs->guard, GUARD_HIDDEN, &path))
        return 0; /* the guard refuses it */
    if (!directory->held && !guard_holds(&fs->guard, &path, type))
        return 0;
    return share->store.top >= 0 ? 1 : guard_refuse(&path, "git on the host would run it");
}

/* Only a live share's store has other readers. */
void holding_note_change(struct fs *fs, const struct node *node)
{
    if (!share_of(fs, node)->holds_all)
        fs->changed_store = &share_of(fs, node)->store;
}

static void announce_at(const struct held *store, const struct node *node)
{
    const struct node *directory = !node || S_ISDIR(node->mode) ? node : node->parent;

    if (directory)
        held_announce(store, directory->inode.key);
}

/* Of a write, they hear when the file is closed. */
void holding_announce(struct fs_request *request)
{
    const struct held *store = TAKE(request->fs->changed_store);
    uint32_t opcode = request->header.opcode;

    if (!store || opcode == FUSE_WRITE)
        return;
    announce_at(store, request->node ?: request->handle->node);
    if (opcode == FUSE_RENAME || opcode == FUSE_RENAME2)
        announce_at(store, id_table_find(&request->fs->nodes, request->in.rename.newdir));
}

static int make_scaffolds(struct fs *fs, const struct node *directory)
{
    struct guard_path path;
    int result = node_path(fs, directory, NULL, &path);
    AUTO_FREE char *names = must_format("%s", result < 0 ? "" : guard_path_relative(&path));
    AUTO_CLOSE int fd = -1;

    for (char *rest = names; rest && result == 0;) {
        const char *name = strsep(&rest, "/");
        int parent = fd < 0 ? share_of(fs, directory)->store.new : fd;
        int next = mkdirat(parent, name, HELD_SCAFFOLD & ALLPERMS) < 0 && errno != EEXIST
                       ? -1
                       : openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

        result = next < 0 ? -errno : 0;
        fd_close(&fd);
        fd = next;
    }
    for (; directory; directory = directory->parent)
        fs_cache_drop_other(fs, directory);
    return result == -ENOTDIR ? -ESTALE : result;
}

static int enter_store(struct fs *fs, struct node *directory)
{
    struct fs_share *share = share_of(fs, directory);
    int fd = node_layer(fs, directory, true);

    if (fd == -ENOENT && !directory->held && !directory->removed)
        fd = make_scaffolds(fs, directory) ?: node_layer(fs, directory, true);
    if (fd < 0)
        return fd;
    fs_cache_begin(fs);
    share->store_use = STORE_USED;
    holding_note_change(fs, directory);
    sync_note_filesystem(fs, share->store_node);
    return fd;
}

int holding_directory(struct fs *fs, struct node *directory, const char *name)
{
    int fd = enter_store(fs, directory);
    struct guard_path path;

    if (fd >= 0 && !share_of(fs, directory)->holds_all &&
        node_path(fs, directory, name, &path) == 0)
        channel_tell_refusal(fs->channel, FS_HELD, path.text);
    return fd;
}

static struct stamp stamp_of(const struct statx *file)
{
    return (struct stamp){file->stx_size,
                          {file->stx_mtime.tv_sec, file->stx_mtime.tv_nsec},
                          file->stx_mode,
                          file->stx_nlink};
}

static int reads_of(struct fs_share *share)
{
    if (share->reads < 0)
        share->reads = held_open_reads(&share->store);
    return share->reads;
}

void holding_note_read(struct fs *fs, const struct node *node, int fd)
{
    struct guard_path path;

    if (share_of(fs, node)->holds_all && !node->held && node_path(fs, node, NULL, &path) == 0)
        held_note_read(reads_of(share_of(fs, node)), guard_path_relative(&path), fd);
}

/* `discards` says that the guest goes on without the content, so from what it last read. */
static int record_base(struct fs *fs, const struct fs_entry *host, bool discards)
{
    struct fs_share *share = share_of(fs, host->directory);
    struct held_base base = {stamp_of(&host->file),
                             .changed_ns = clock_ns_of(host->file.stx_ctime)};
    struct guard_path whole;
    int result = node_path(fs, host->directory, host->name, &whole);
    const char *path = guard_path_relative(&whole);
    int directory = result ?: node_layer(fs, host->directory, false);

    if (directory < 0)
        return directory;
    if (discards && S_ISREG(base.stamp.mode) && share->holds_all &&
        held_has_read_another(reads_of(share), path, directory, host->name))
        base.flags = HELD_UNREAD;
    return held_write_base(&share->store, path, base, directory, host->name);
}

/* Each descriptor keeps its number, which the ring may be about to use. */
static int adopt_copy(struct fs *fs, struct node *node, int directory, const char *name)
{
    AUTO_CLOSE int copy = openat(directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct handle *handle;
    struct statx file;
    int result = fs_stat(copy, "", &file) ?: node_become(fs, node, &file, true);

    if (result < 0)
        return result;
    chown_remember(fs, node, &file);
    if (fs->retry.node_id == node->id) {
        fs->retry.node_id = 0;
        fd_close(&fs->retry.fd);
    }
    LIST_FOREACH (handle, &node->handles, siblings) {
        AUTO_CLOSE int fd = fs_reopen(fs, copy, node->mode, handle->writable ? O_RDWR : O_RDONLY);

        if (fd < 0 && handle->writable) { /* its mode forbids that now */
            handle->writable = false;
            fd = fs_reopen(fs, copy, node->mode, O_RDONLY);
        }
        /* It must not go on with the host's file, which a change of mode would reach. */
        dup3(fd < 0 ? copy : fd, handle->fd, O_CLOEXEC);
        handle->kind = GUARD_FREE;
    }
    return 0;
}

/* Copies a host's entry to `name` in `directory`, and returns the store's side of that. */
static int copy_in(struct fs *fs, const struct fs_entry *host, struct node *directory,
                   const char *name, bool with_content, unsigned flags)
{
    const struct held *store = &share_of(fs, directory)->store;
    struct held_name draft = held_draft_name();
    int from = node_layer(fs, host->directory, false);
    int result =
        from < 0 ? from : held_copy(from, host->name, store->top, draft.text, with_content);
    int to = result ?: holding_directory(fs, directory, name);

    if (to >= 0 && renameat2(store->top, draft.text, to, name, flags) == 0)
        return to;
    result = to < 0 ? to : -errno;
    unlinkat(store->top, draft.text, 0);
    return result == -EEXIST || result == -ENOENT ? -ESTALE : result;
}

static int own_directory(struct fs *fs, struct node *node, mode_t mode)
{
    int scaffold = holding_directory(fs, node, NULL);
    AUTO_CLOSE int fd = scaffold < 0 ? scaffold : fs_reopen(fs, scaffold, S_IFDIR, O_RDONLY);

    if (fd < 0 || fchmod(fd, held_mode(mode) & ALLPERMS) < 0)
        return fd < 0 ? fd : -errno;
    return node_layer(fs, node->parent, true);
}

int holding_take(struct fs *fs, struct node *node, bool with_content)
{
    struct fs_entry host;

    if (node->held)
        return 0;
    if (!node->parent)
        return node == share_of(fs, node)->node ? -EPERM : -ESTALE;

    int result = view_find(fs, node->parent, node->name, &host);
    if (result < 0 || host.held || !node_is(fs, node, &host.file))
        return result < 0 && result != -ENOENT ? result : -ESTALE;
    chown_recall(fs, node, &host.file);

    int directory = S_ISDIR(node->mode) ? own_directory(fs, node, host.file.stx_mode)
                                        : copy_in(fs, &host, node->parent, node->name, with_content,
                                                  RENAME_NOREPLACE);
    if (directory < 0)
        return directory;
    if ((result = record_base(fs, &host, !with_content)) < 0) {
        if (!S_ISDIR(node->mode))
            unlinkat(node_layer(fs, node->parent, true), node->name, 0);
        return result;
    }
    return adopt_copy(fs, node, node_layer(fs, node->parent, true), node->name);
}

static int take_tree(struct fs *fs, const struct fs_entry *entry, unsigned depth);

static int take_entries(struct fs *fs, struct node *directory, unsigned depth)
{
    AUTO_POOL struct pool pool = {0};
    struct texts names = {0};
    int result = listing_names(fs, directory, false, &pool, &names);

    FOR_EACH (name, names) {
        struct fs_entry entry;

        if (result == 0 && !policy_mount_point(fs, directory, name, NULL) &&
            view_find(fs, directory, name, &entry) == 0)
            result = take_tree(fs, &entry, depth + 1);
    }
    return result;
}

/* From the bottom up, since a directory's own mode may forbid adding to it. */
static int take_tree(struct fs *fs, const struct fs_entry *entry, unsigned depth)
{
    struct node *node;
    int result = depth > MOVED_DEPTH_MAX ? -EXDEV : node_meet(fs, entry, &node);

    if (result < 0)
        return result;
    if (S_ISDIR(node->mode))
        result = take_entries(fs, node, depth);
    result = result ?: holding_take(fs, node, true);
    node_forget(fs, node, 1);
    return result;
}

/* A hidden file keeps a live directory from going, as the host's would stay for good. */
static int check_empty(struct fs *fs, const struct fs_entry *entry)
{
    AUTO_POOL struct pool pool = {0};
    struct texts names = {0};
    struct node *directory;
    int result = node_meet(fs, entry, &directory);

    if (result < 0)
        return result;
    result = listing_names(fs, directory, true, &pool, &names)
                 ?: listing_names(fs, directory, false, &pool, &names);
    FOR_EACH (name, names)
        if (result == 0 &&
            (view_find(fs, directory, name, &(struct fs_entry){0}) != -ENOENT ||
             (!share_of(fs, directory)->holds_all && policy_hides(fs, directory, name))))
            result = -ENOTEMPTY;
    node_forget(fs, directory, 1);
    return result;
}

int holding_mask(struct fs *fs, const struct fs_entry *host)
{
    int scaffold = S_ISDIR(host->file.stx_mode)
                       ? enter_store(fs, host->directory)
                       : holding_directory(fs, host->directory, host->name);
    AUTO_CLOSE int fd = scaffold < 0 ? scaffold : fs_reopen(fs, scaffold, S_IFDIR, O_RDONLY);
    int result = fd < 0 ? fd : record_base(fs, host, true);

    if (result == 0)
        futimens(fd, NULL);
    return result;
}

int holding_drop(struct fs *fs, const struct fs_entry *entry)
{
    bool is_directory = S_ISDIR(entry->file.stx_mode);
    struct fs_entry own;
    int result = is_directory ? check_empty(fs, entry) : 0;

    if (result < 0 || view_find_held(fs, entry->directory, entry->name, &own) < 0)
        return result;
    sync_note_filesystem(fs, share_of(fs, entry->directory)->store_node);
    holding_note_change(fs, entry->directory);
    if (is_directory)
        fs_cache_drop_other(fs, node_find_at(fs, entry));
    return fs_result(unlinkat(own.fd, own.name, is_directory ? AT_REMOVEDIR : 0));
}

bool holding_drop_ended_operation(struct fs *fs, const struct fs_entry *scaffold)
{
    const struct fs_share *share = share_of(fs, scaffold->directory);
    AUTO_POOL struct pool pool = {0};
    struct texts names = {0};
    struct guard_path path;

    if (share->holds_all || node_path(fs, scaffold->directory, scaffold->name, &path) < 0 ||
        !guard_is_operation(&path))
        return false;

    int parent = node_layer(fs, scaffold->directory, true);
    AUTO_CLOSE int fd =
        openat(parent, scaffold->name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    file_list(&pool, fd, ".", &names, &(struct error){0});
    FOR_EACH (name, names) {
        unlinkat(fd, name, 0);
        held_remove_base(&share->store,
                         pool_format(&pool, "%s/%s", guard_path_relative(&path), name));
    }
    return unlinkat(parent, scaffold->name, AT_REMOVEDIR) == 0;
}

/* Where both sides have made a directory, the host's would show once the guest's has gone. */
static int mask_what_shows(struct fs *fs, const struct fs_entry *gone)
{
    struct fs_entry host;

    if ((gone->held && !S_ISDIR(gone->file.stx_mode)) ||
        view_find(fs, gone->directory, gone->name, &host) < 0 || host.held ||
        S_ISDIR(host.file.stx_mode) != S_ISDIR(gone->file.stx_mode))
        return 0;
    return holding_mask(fs, &host);
}

int holding_remove(struct fs *fs, const struct fs_entry *entry)
{
    return holding_drop(fs, entry) ?: mask_what_shows(fs, entry);
}

int holding_move(struct fs *fs, struct fs_entry *from, struct fs_entry *to, bool replaces,
                 unsigned flags)
{
    bool is_directory = S_ISDIR(from->file.stx_mode), exchanges = flags & RENAME_EXCHANGE;
    int result = replaces && is_directory && !exchanges ? holding_remove(fs, to) : 0;

    result = result ?: take_tree(fs, from, 0) ?: view_find(fs, from->directory, from->name, from);
    if (result == 0 && exchanges)
        result = take_tree(fs, to, 0) ?: view_find(fs, to->directory, to->name, to);

    int target = result ?: holding_directory(fs, to->directory, to->name);
    int source = target < 0 ? target : node_layer(fs, from->directory, true);
    if (source < 0 || renameat2(source, from->name, target, to->name, flags) < 0)
        return source < 0 ? source : -errno;
    if (is_directory || (exchanges && S_ISDIR(to->file.stx_mode)))
        fs_cache_clear(fs); /* other directories of the host lie below these now */
    if (replaces && !to->held && !is_directory)
        record_base(fs, to, true);
    if (!exchanges)
        mask_what_shows(fs, from);
    return 0;
}

int holding_move_in(struct fs *fs, const struct fs_entry *from, const struct fs_entry *to,
                    bool replaces)
{
    int directory = copy_in(fs, from, to->directory, to->name, true, 0);

    if (directory >= 0 && replaces && !to->held)
        record_base(fs, to, true);
    return MIN(directory, 0);
}

void holding_follow_in(struct fs *fs, struct node *node, const struct fs_entry *to)
{
    if (adopt_copy(fs, node, node_layer(fs, to->directory, true), to->name) == 0)
        node_rename(fs, node, to->directory, to->name);
}

void holding_follow_directory(struct fs *fs, const struct fs_entry *from, const struct fs_entry *to)
{
    struct guard_path old, new;
    struct fs_entry scaffold;

    if (view_find_held(fs, from->directory, from->name, &scaffold) < 0 ||
        node_path(fs, from->directory, from->name, &old) < 0 ||
        node_path(fs, to->directory, to->name, &new) < 0)
        return;

    int target = holding_directory(fs, to->directory, to->name);
    if (renameat(node_layer(fs, from->directory, true), from->name, target, to->name) == 0)
        held_move_bases(&share_of(fs, to->directory)->store, guard_path_relative(&old),
                        guard_path_relative(&new));
    fs_cache_clear(fs);
}
