/* Renames: on the host past the guard, in the store of held changes, or from the one to the other.
 */
#include <fcntl.h>
#include <stdio.h>

#include "devices/fs/notices.h"
#include "devices/fs/server.h"

/* One of the two places of a rename. */
struct place {
    struct fs_entry entry;
    bool exists;
    struct guard_path path;
};

static int examine(struct fs *fs, struct node *directory, const char *name, struct place *place)
{
    int result = node_directory(fs, directory);

    if (result < 0 || (result = policy_path(fs, directory, name, &place->path)) < 0)
        return result;
    result = view_find(fs, directory, name, &place->entry);
    place->exists = result == 0;
    return result == -ENOENT ? 0 : result;
}

static void follow_move(struct fs *fs, const struct fs_entry *from, const struct fs_entry *to)
{
    struct node *node = node_find_at(fs, from);

    if (node)
        node_rename(fs, node, to->directory, to->name);
}

static void follow_both(struct fs *fs, const struct place *from, const struct place *to,
                        unsigned flags)
{
    if (S_ISDIR(from->entry.file.stx_mode) || flags & RENAME_EXCHANGE)
        fs->survey_expiry = 0; /* a repository may be somewhere else now */
    if (flags & RENAME_EXCHANGE)
        follow_move(fs, &to->entry, &from->entry);
    else if (to->exists && (to->entry.held != from->entry.held ||
                            to->entry.file.stx_ino != from->entry.file.stx_ino))
        node_unlinked(fs, &to->entry, from->entry.held);
    /* The node of an installed file is stale under its new name, so the guest will look again. */
    follow_move(fs, &from->entry, &to->entry);
}

/* The copy that the guard put in place is what must reach the disk, and its original is gone. */
static void note_installed(struct fs *fs, const struct fs_entry *from, const struct fs_entry *to)
{
    struct node *original = node_find_at(fs, from), *copy;
    struct fs_entry installed;

    if (original && from->file.stx_nlink == 1)
        original->unsynced = false;
    if (view_find_host(fs, to->directory, to->name, &installed) < 0 ||
        node_meet(fs, &installed, &copy) < 0)
        return sync_note_filesystem(fs, to->directory);
    sync_note(fs, copy);
    node_forget(fs, copy, 1);
}

static struct journal_place on_disk(struct fs *fs, const struct place *place)
{
    return (struct journal_place){node_directory(fs, place->entry.directory), place->entry.name,
                                  guard_path_relative(&place->path)};
}

/* As an editor saves a file that is held back: its draft was an ordinary file, and leaves the host.
 */
static int move_off_host(struct fs_request *request, const struct place *from,
                         const struct place *to)
{
    struct fs *fs = request->fs;
    int result = holding_move_in(fs, &from->entry, &to->entry, to->exists);

    if (result < 0)
        return result;
    if (to->exists)
        node_unlinked(fs, &to->entry, true);
    if ((result = change_unlink(request, request->node, from->entry.name, 0)) < 0)
        return result;

    struct node *node = node_find_at(fs, &from->entry);
    if (node && from->entry.file.stx_nlink == 1)
        holding_follow_in(fs, node, &to->entry);
    else
        node_unlinked(fs, &from->entry, false);
    return 0;
}

/* The host keeps its settings meanwhile. Any other file would be out of date there. */
static int hold_back(struct fs_request *request, enum guard_kind kind, const struct place *from,
                     struct place to, unsigned flags)
{
    if (request->fs->shares[request->node->share].store.top < 0)
        return guard_refuse(&to.path, "git on the host would run what it names");
    if (to.exists && flags & RENAME_NOREPLACE)
        return -EEXIST;
    if (to.exists && kind != GUARD_CONFIG) {
        int result = change_unlink(request, to.entry.directory, to.entry.name, 0);

        if (result < 0)
            return result;
        node_unlinked(request->fs, &to.entry, false);
        to.exists = false;
    }
    return move_off_host(request, from, &to);
}

static int move_on_host(struct fs_request *request, const struct place *from,
                        const struct place *to, unsigned flags)
{
    struct fs *fs = request->fs;
    int kind = guard_may_move(&fs->guard, &from->path, &to->path);

    if (kind == GUARD_FREE && flags & RENAME_EXCHANGE)
        kind = guard_may_move(&fs->guard, &to->path, &from->path);
    if (kind > 0 && flags & RENAME_EXCHANGE)
        return guard_refuse(&to->path, "git's own files cannot be exchanged");
    if (kind < 0)
        return kind;

    struct journal_place source = on_disk(fs, from), target = on_disk(fs, to);
    int result = MIN(MIN(source.directory, target.directory), 0)
                     ?: change_place(request, to->entry.directory, source, target, flags);
    if (result == 0)
        result = kind ? guard_install(kind, &from->path, &to->path, flags)
                      : fs_result(renameat2(source.directory, source.name, target.directory,
                                            target.name, flags));
    if (result == GUARD_WAITS) {
        change_done(request, -EAGAIN);
        return hold_back(request, kind, from, *to, flags);
    }
    if (change_done(request, result) < 0)
        return result;
    if (S_ISDIR(from->entry.file.stx_mode))
        holding_follow_directory(fs, &from->entry, &to->entry);
    follow_both(fs, from, to, flags);
    if (kind)
        note_installed(fs, &from->entry, &to->entry);
    return 0;
}

static int move_in_store(struct fs *fs, struct place *from, struct place *to, unsigned flags)
{
    int result = holding_move(fs, &from->entry, &to->entry, to->exists, flags);

    if (result < 0)
        return result;
    follow_both(fs, from, to, flags);
    branch_follow(fs, to->entry.directory, to->entry.name);
    return 0;
}

/* Whether the host must keep what it has at that place, were a file of that type to come or go. */
static int is_held(struct fs *fs, const struct place *place, mode_t type)
{
    const struct fs_entry *entry = &place->entry;
    struct fs_entry own;

    if (view_find_held(fs, entry->directory, entry->name, &own) == 0)
        return 1;
    if (!place->exists)
        return fs_creation_is_held(fs, entry->directory, entry->name, type);
    return holding_covers(fs, entry->directory, entry->name, entry->file.stx_mode)
               ?: holding_covers(fs, entry->directory, entry->name, type);
}

static int move(struct fs_request *request, struct place *from, struct place *to, unsigned flags)
{
    struct fs *fs = request->fs;
    mode_t type = from->entry.file.stx_mode, other = to->entry.file.stx_mode;
    int from_is_held = is_held(fs, from, flags & RENAME_EXCHANGE ? other : type);
    int to_is_held = from_is_held < 0 ? from_is_held : is_held(fs, to, type);

    if (to_is_held < 0)
        return to_is_held;
    if (S_ISDIR(type) && !from->entry.held && !(flags & RENAME_EXCHANGE))
        from_is_held = fs->shares[request->node->share].holds_all; /* not for what is in it */
    if (!from_is_held && !to_is_held)
        return move_on_host(request, from, to, flags);
    if (to->exists && flags & RENAME_NOREPLACE)
        return -EEXIST;
    if (to->exists && !(flags & RENAME_EXCHANGE) && S_ISDIR(type) != S_ISDIR(other))
        return S_ISDIR(type) ? -ENOTDIR : -EISDIR;
    if (strcmp(from->path.text, to->path.text) == 0)
        return 0;
    if (guard_below(to->path.text, from->path.text) ||
        (flags & RENAME_EXCHANGE && guard_below(from->path.text, to->path.text)))
        return -EINVAL;
    if (fs->shares[request->node->share].holds_all)
        return move_in_store(fs, from, to, flags);
    if (policy_hides(fs, to->entry.directory, to->entry.name))
        return -EPERM;
    if (S_ISDIR(type) || flags & RENAME_EXCHANGE)
        return -EXDEV;
    return from_is_held ? move_in_store(fs, from, to, flags) : move_off_host(request, from, to);
}

/* A shadow is on another filesystem, and one that has a path cannot follow its directory. */
static int check_shadows(struct fs *fs, const struct place *from, const struct place *to)
{
    mode_t type = from->entry.file.stx_mode;
    int result = shadows_check_arrival(fs, to->entry.directory, to->entry.name, type);

    if (result == -FUSE_MAKE_SHADOW ||
        (S_ISDIR(type) && (shadows_are_below(fs, &from->path) || shadows_are_below(fs, &to->path))))
        return -EXDEV;
    return result;
}

int fs_rename(struct fs_request *request)
{
    struct fs *fs = request->fs;
    struct node *to_directory = id_table_find(&fs->nodes, request->in.rename.newdir);
    unsigned flags = request->in.rename.flags;
    struct place from, to;

    if (!to_directory)
        return -ESTALE;
    if (to_directory->share != request->node->share)
        return -EXDEV;
    if (flags & ~(unsigned)(RENAME_NOREPLACE | RENAME_EXCHANGE)) /* a whiteout is a device node */
        return -EINVAL;

    int result = examine(fs, request->node, request->strings[0], &from)
                     ?: examine(fs, to_directory, request->strings[1], &to);
    if (result < 0)
        return result;
    if (!from.exists)
        return -ENOENT;
    if (!to.exists && flags & RENAME_EXCHANGE)
        return policy_hides(fs, to_directory, to.entry.name) ? -EPERM : -ENOENT;
    if ((result = check_shadows(fs, &from, &to)) < 0)
        return result;
    to_directory->holders++;
    result = move(request, &from, &to, flags);
    node_drop_holder(fs, to_directory);
    return result;
}
