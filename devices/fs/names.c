/* Finding, making and removing names. Each has been checked to be one component. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "devices/fs/notices.h"
#include "devices/fs/server.h"

#define PERMISSIONS (ACCESSPERMS | S_ISVTX)

static struct fuse_entry_out empty_entry(const struct node *directory)
{
    bool lasts = directory->watch || directory->role != NODE_HOST;

    return (struct fuse_entry_out){.entry_valid = lasts ? FS_WATCHED_LIFE_S : 0,
                                   .entry_valid_nsec = FS_UNWATCHED_LIFE_NS};
}

static void fill_entry(struct fs *fs, const struct node *directory, struct node *node,
                       struct statx *file, struct fuse_entry_out *entry)
{
    struct fuse_attr_out attributes;

    if (fs->watcher.enabled && S_ISDIR(node->mode) && node->role == NODE_HOST && !node->watch) {
        struct statx since; /* a change before the watch began would never be reported */

        watch_add(fs, node);
        if (node->watch && node_stat(fs, node, &since) == 0)
            *file = since;
    }
    fs_describe(fs, node, file, &attributes);
    *entry = empty_entry(directory);
    entry->nodeid = node->id;
    entry->attr = attributes.attr;
    entry->attr_valid = attributes.attr_valid;
    entry->attr_valid_nsec = attributes.attr_valid_nsec;
}

int fs_make_entry(struct fs *fs, struct fs_entry *found, struct fuse_entry_out *entry)
{
    struct node *node;
    int result = node_meet(fs, found, &node);

    if (result == 0)
        fill_entry(fs, found->directory, node, &found->file, entry);
    return result;
}

static struct node *find_share(struct fs *fs, const char *name)
{
    struct error err;
    uint64_t label;

    if (text_to_number(name, 0, UINT64_MAX, &label, &err) < 0)
        return NULL;
    for (const struct fs_share *share = fs->shares; share < fs->shares + fs->share_count; share++)
        if (share->label == label && !share->is_gone)
            return share->node;
    return NULL;
}

int fs_find_entry(struct fs *fs, struct node *directory, const char *name,
                  struct fuse_entry_out *entry)
{
    struct fs_mount_point *point;
    struct node *fixed = NULL;
    struct statx file;
    int result;

    if (directory->role == NODE_ROOT)
        fixed = find_share(fs, name);
    else if ((point = policy_mount_point(fs, directory, name, NULL)))
        fixed = point->node;
    if (fixed) {
        if ((result = node_stat(fs, fixed, &file)) == 0)
            fill_entry(fs, directory, fixed, &file, entry);
        return result;
    }
    if (directory->role != NODE_HOST)
        return -ENOENT;

    struct fs_entry found;
    return view_find(fs, directory, name, &found) ?: fs_make_entry(fs, &found, entry);
}

/*
 * The guest's kernel tries an open only twice. So that a host which keeps replacing the file cannot
 * fail both, the second try holds on to each regular file that it finds, until it opens one.
 */
static int find_for_retry(struct fs_request *request, struct fuse_entry_out *entry)
{
    struct fs *fs = request->fs;
    const char *name = request->strings[0];
    struct fs_entry found;

    if (view_find(fs, request->node, name, &found) < 0 ||
        policy_mount_point(fs, request->node, name, NULL))
        return -ENOENT;

    AUTO_CLOSE int fd = openat(found.fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fs_stat(fd, "", &found.file) < 0 || !S_ISREG(found.file.stx_mode) ||
        fs_make_entry(fs, &found, entry) < 0)
        return -ENOENT;
    fd_close(&fs->retry.fd);
    fs->retry.fd = fd_take(&fd);
    fs->retry.node_id = entry->nodeid;
    fs->retry.pid = 0;
    return 0;
}

int fs_lookup(struct fs_request *request)
{
    struct fs *fs = request->fs;
    struct fuse_entry_out entry = {0};
    bool retries = fs->retry.pid && fs->retry.pid == request->header.pid;
    int result = retries && find_for_retry(request, &entry) == 0
                     ? 0
                     : fs_find_entry(fs, request->node, request->strings[0], &entry);

    bool is_shadowed = result == -ENOENT && shadows_cover(fs, request->node, request->strings[0]);
    if (result == -ENOENT && (request->node->watch || is_shadowed))
        entry = empty_entry(request->node); /* an absence that the guest may remember */
    else if (result < 0)
        return result;
    if (is_shadowed)
        entry.attr.flags = FUSE_ATTR_SHADOW;
    fs_reply(request, &entry, sizeof(entry));
    return 0;
}

/* A name that the host still has, though the guest has removed it, can only be made in the store.
 */
int fs_creation_is_held(struct fs *fs, struct node *directory, const char *name, mode_t type)
{
    struct fs_entry host;
    int result = holding_covers(fs, directory, name, type);

    if (result || view_is_plain(fs, directory))
        return result;
    return view_find_host(fs, directory, name, &host) == 0 && view_overrides(fs, directory, name);
}

int fs_begin_creation(struct fs_request *request, mode_t type, const char *link_target,
                      struct fs_entry *made)
{
    struct fs *fs = request->fs;
    struct node *directory = request->node;
    const char *name = request->strings[0];
    int held = shadows_check_arrival(fs, directory, name, type)
                   ?: fs_creation_is_held(fs, directory, name, type);

    if (held < 0)
        return held;
    if ((held || !view_is_plain(fs, directory)) && view_find(fs, directory, name, made) == 0)
        return -EEXIST;
    *made = (struct fs_entry){directory, name, .held = held};
    if (held) {
        branch_follow(fs, directory, name);
        made->fd = holding_directory(fs, directory, name);
        return MIN(made->fd, GUARD_FREE);
    }

    int kind = policy_may_create(fs, directory, name, type, link_target);
    made->fd = kind < 0 ? kind : change_make(request) ?: node_directory(fs, directory);
    return made->fd < 0 ? change_done(request, made->fd) : kind;
}

mode_t fs_creation_mode(const struct fs *fs, const struct fs_entry *made, mode_t mode)
{
    return (made->held ? held_mode(mode) : mode) & (fs->is_exact ? ALLPERMS : PERMISSIONS);
}

static int reply_created(struct fs_request *request, struct fs_entry *made, int returned)
{
    struct fuse_entry_out entry;
    int result = change_done(request, fs_result(returned))
                     ?: fs_stat(made->fd, made->name, &made->file)
                     ?: fs_make_entry(request->fs, made, &entry);

    if (result < 0)
        return result;
    chown_made(request, &made->file, &entry);
    fs_reply(request, &entry, sizeof(entry));
    return 0;
}

int fs_mknod(struct fs_request *request)
{
    mode_t mode = request->in.mknod.mode, type = mode & S_IFMT;
    struct fs_entry made;

    if (!S_ISREG(mode) && !S_ISFIFO(mode) && !S_ISSOCK(mode))
        return -EPERM;

    int result = fs_begin_creation(request, type, NULL, &made);
    if (result < 0)
        return result;
    owners_begin_making(request);
    result = mknodat(made.fd, made.name, type | fs_creation_mode(request->fs, &made, mode), 0);
    return reply_created(request, &made, owners_end_making(request->fs, result));
}

/* A live directory stays on the host for the held files in it. It is then the one that is made. */
static bool uncover_directory(struct fs_request *request, struct fs_entry *host)
{
    struct fs *fs = request->fs;
    const struct fs_share *share = &fs->shares[request->node->share];
    const char *name = request->strings[0];
    struct guard_path path;

    return !share->holds_all && !view_is_plain(fs, request->node) &&
           view_find(fs, request->node, name, host) == -ENOENT &&
           view_find_host(fs, request->node, name, host) == 0 && S_ISDIR(host->file.stx_mode) &&
           node_path(fs, request->node, name, &path) == 0 &&
           held_remove_base(&share->store, guard_path_relative(&path)) == 0;
}

int fs_mkdir(struct fs_request *request)
{
    mode_t mode = S_IFDIR | (request->in.mkdir.mode & PERMISSIONS);
    struct fs_entry made;

    if (uncover_directory(request, &made))
        return reply_created(request, &made, 0);

    int result = fs_begin_creation(request, S_IFDIR, NULL, &made);
    if (result < 0)
        return result;
    owners_begin_making(request);
    result = mkdirat(made.fd, made.name, fs_creation_mode(request->fs, &made, mode));
    return reply_created(request, &made, owners_end_making(request->fs, result));
}

int fs_symlink(struct fs_request *request)
{
    const char *target = request->strings[1];
    struct fs_entry made;
    int result = fs_begin_creation(request, S_IFLNK, target, &made);

    if (result < 0)
        return result;
    owners_begin_making(request);
    result = symlinkat(target, made.fd, made.name);
    return reply_created(request, &made, owners_end_making(request->fs, result));
}

static int may_link(struct fs_request *request, struct node *source, const struct statx *file)
{
    struct fs *fs = request->fs;
    struct guard_path from, to;
    int result = policy_path(fs, request->node, request->strings[0], &to);

    if (result < 0)
        return result;
    /* Made with O_TMPFILE, or open after losing the name that we knew: see policy_may_change. */
    if (S_ISREG(file->stx_mode) && (!file->stx_nlink || !source->parent))
        result = guard_may_create(&fs->guard, &to, S_IFREG, NULL);
    else if ((result = policy_path(fs, source, NULL, &from)) == 0 &&
             (result = guard_may_change(&fs->guard, &from)) == GUARD_FREE)
        result = guard_may_move(&fs->guard, &from, &to);
    return result > 0 ? guard_refuse(&to, "git's own files cannot have a second name") : result;
}

static int make_link(struct fs_request *request, int source, struct fs_entry *made)
{
    return reply_created(
        request, made,
        linkat(AT_FDCWD, fd_path(source).text, made->fd, made->name, AT_SYMLINK_FOLLOW));
}

static int link_in_store(struct fs_request *request, struct node *source)
{
    struct fs_entry made;
    struct statx file;
    AUTO_CLOSE int fd =
        holding_take(request->fs, source, true) ?: node_open(request->fs, source, O_PATH, &file);
    int result = fd < 0 ? fd : fs_begin_creation(request, source->mode & S_IFMT, "", &made);

    return result < 0 ? result : make_link(request, fd, &made);
}

static int is_held_source(struct fs *fs, struct node *source)
{
    if (source->held || source->covered || fs->shares[source->share].holds_all)
        return 1;
    return source->parent ? holding_covers(fs, source->parent, source->name, source->mode) : 0;
}

int fs_link(struct fs_request *request)
{
    struct fs *fs = request->fs;
    struct node *source = id_table_find(&fs->nodes, request->in.link.oldnodeid);
    const char *name = request->strings[0];
    struct statx file;

    if (!source)
        return -ESTALE;
    if (source->role != NODE_HOST || source->share != request->node->share)
        return -EXDEV;
    if (S_ISDIR(source->mode))
        return -EPERM;

    /* One file cannot be both held back and not. */
    int from_is_held = is_held_source(fs, source);
    int to_is_held = fs_creation_is_held(fs, request->node, name, source->mode);
    if (from_is_held < 0 || to_is_held < 0)
        return MIN(from_is_held, to_is_held);
    if (from_is_held || to_is_held)
        return from_is_held && to_is_held ? link_in_store(request, source) : -EXDEV;

    struct fs_entry made;
    if (view_find_held(fs, request->node, name, &made) == 0)
        return -EEXIST;

    AUTO_CLOSE int fd = node_open(fs, source, O_PATH, &file);
    int result = fd < 0 ? fd : may_link(request, source, &file);
    if (result >= 0)
        result = change_link(request, fd);
    made =
        (struct fs_entry){request->node, name, .fd = result ?: node_directory(fs, request->node)};
    return made.fd < 0 ? change_done(request, made.fd) : make_link(request, fd, &made);
}

/* The host may still have held files in it that the guest has removed, or shadowed directories. */
static int remove_live_directory(struct fs_request *request, const struct fs_entry *entry)
{
    int result = holding_drop(request->fs, entry);

    if (result < 0 || (result = change_unlink(request, entry->directory, entry->name,
                                              AT_REMOVEDIR)) != -ENOTEMPTY)
        return result;
    return holding_mask(request->fs, entry);
}

static int remove_name(struct fs_request *request, int flags)
{
    struct fs *fs = request->fs;
    const char *name = request->strings[0];
    struct guard_path path;
    struct fs_entry entry;
    int result = node_directory(fs, request->node);

    if (result < 0 || (result = policy_path(fs, request->node, name, &path)) < 0 ||
        (result = view_find(fs, request->node, name, &entry)) < 0)
        return result;
    if (S_ISDIR(entry.file.stx_mode) != (flags == AT_REMOVEDIR))
        return flags ? -ENOTDIR : -EISDIR;
    if ((result = pointer_may_remove(fs, request->node, &path)) < 0)
        return result;

    int held = entry.held ? 1 : holding_covers(fs, request->node, name, entry.file.stx_mode);
    if (held)
        result = held < 0 ? held : holding_remove(fs, &entry);
    else if (flags && !view_is_plain(fs, request->node))
        result = remove_live_directory(request, &entry);
    else
        result = change_unlink(request, request->node, name, flags);
    if (result == -ENOTEMPTY && fs->shadows.count && view_is_plain(fs, request->node) &&
        fs->shares[request->node->share].store.top >= 0)
        result = remove_live_directory(request, &entry);
    if (result == 0)
        node_unlinked(fs, &entry, held);
    return result;
}

int fs_unlink(struct fs_request *request)
{
    return remove_name(request, 0);
}

int fs_rmdir(struct fs_request *request)
{
    return remove_name(request, AT_REMOVEDIR);
}
