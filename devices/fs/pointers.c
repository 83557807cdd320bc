/*
 * A linked worktree and its repository name each other by absolute paths, which differ between the
 * host and the guest. The host's files always have the host's paths, and the guest reads and writes
 * its own. So a worktree works on both sides, whichever has added it.
 */
#include <fcntl.h>

#include "base/fd.h"
#include "base/paths.h"
#include "base/text.h"
#include "devices/fs/server.h"

#define BACKLINK "gitdir" /* in worktrees/NAME */
#define POINTER_MAX (PATH_MAX + sizeof(GUARD_GITFILE_PREFIX))

enum side {
    ON_HOST,
    IN_GUEST
};

static const char *place_of(const struct fs_share *share, enum side side)
{
    return side == ON_HOST ? share->root.host : share->root.guest;
}

bool pointer_is(const struct fs *fs, const struct node *node)
{
    if (fs->is_exact || !node->parent || !S_ISREG(node->mode))
        return false;
    if (!strcmp(node->name, ".git"))
        return true;

    const struct node *all = node->parent->parent;
    return !strcmp(node->name, BACKLINK) && all && text_equals(all->name, "worktrees");
}

static bool shows(const struct fs *fs, const struct fs_share *share, const char *path,
                  enum side side)
{
    const char *place = place_of(share, side);
    struct guard_path on_host;

    return share->root.fd >= 0 && paths_is_within(path, place) &&
           guard_path_init(&on_host, &share->root, guard_below(path, place) ?: "") == 0 &&
           !guard_covers(&fs->guard, GUARD_HIDDEN, &on_host);
}

/* The innermost share that has `path`. Of several that have a host's path, `own` comes first. */
static const struct fs_share *share_with(const struct fs *fs, const struct fs_share *own,
                                         const char *path, enum side side)
{
    const struct fs_share *found = NULL;

    if (side == ON_HOST && shows(fs, own, path, side))
        return own;
    for (const struct fs_share *share = fs->shares; share < fs->shares + fs->share_count; share++)
        if (shows(fs, share, path, side) &&
            (!found || strlen(place_of(share, side)) > strlen(place_of(found, side))))
            found = share;
    return found;
}

/* Follows the leading ".." of `target` from the directory `from`. NULL if it stays below `top`. */
static char *climb_out(const char *top, const char *from, const char *target)
{
    size_t length = strlen(from);

    for (; text_begins(target, "../"); target += strlen("../"))
        while (length && from[--length] != '/')
            continue;
    return length < strlen(top) && top[1] ? must_format("%.*s/%s", (int)length, from, target)
                                          : NULL;
}

/* `target`, as the other side must spell it; or NULL if it can stay as it is. */
static char *translate_path(const struct fs *fs, const struct node *node, const char *target,
                            enum side from)
{
    const struct fs_share *own = &fs->shares[node->share];
    struct guard_path directory;

    if (node_path(fs, node->parent, NULL, &directory) < 0)
        return NULL;

    const char *top = place_of(own, from), *inside = guard_below(directory.text, own->root.host);
    AUTO_FREE char *start = must_format("%s%s%s", top, inside ? "/" : "", inside ?: "");
    AUTO_FREE char *whole =
        *target == '/' ? must_format("%s", target) : climb_out(top, start, target);
    const struct fs_share *share = whole ? share_with(fs, own, whole, from) : NULL;
    if (!share)
        return NULL;

    const char *rest = guard_below(whole, place_of(share, from));
    const char *other = place_of(share, from == ON_HOST ? IN_GUEST : ON_HOST);
    return rest ? must_format("%s/%s", other[1] ? other : "", rest) : must_format("%s", other);
}

static void translate(const struct fs *fs, const struct node *node, struct guard_content *content,
                      enum side from)
{
    const char *prefix = strcmp(node->name, BACKLINK) == 0 ? "" : GUARD_GITFILE_PREFIX;
    const char *text = content->bytes;

    if (content->size > POINTER_MAX || strlen(text) != content->size || !text_begins(text, prefix))
        return;

    const char *start = text + strlen(prefix), *end = start + strcspn(start, "\r\n");
    AUTO_FREE char *target = must_format("%.*s", (int)(end - start), start);
    AUTO_FREE char *translated = translate_path(fs, node, target, from);
    if (!translated)
        return;

    char *whole = must_format("%s%s%s", prefix, translated, end);
    free(content->bytes);
    *content = (struct guard_content){whole, strlen(whole)};
}

void pointer_to_guest(const struct fs *fs, const struct node *node, struct guard_content *content)
{
    translate(fs, node, content, ON_HOST);
}

void pointer_to_host(const struct fs *fs, const struct node *node, struct guard_content *content)
{
    translate(fs, node, content, IN_GUEST);
}

int pointer_read(struct fs *fs, struct node *node, struct guard_content *content)
{
    struct statx file;
    AUTO_CLOSE int fd = node_open(fs, node, O_RDONLY, &file);
    int result = fd < 0 ? fd : file.stx_size > POINTER_MAX ? -EFBIG : guard_read(fd, content);

    if (result == 0)
        pointer_to_guest(fs, node, content);
    return result;
}

/* The entry of `worktrees` that is or holds `directory`, or NULL. */
static struct node *find_registration(struct node *directory)
{
    for (; directory->parent; directory = directory->parent)
        if (text_equals(directory->parent->name, "worktrees"))
            return directory;
    return NULL;
}

/* The `.git` file that it names, if that may be outside the share. */
static char *read_backlink(struct fs *fs, struct node *registration)
{
    int directory = node_layer(fs, registration, false);
    struct guard_content content;
    struct guard_path path;
    struct statx file;

    if (fs_stat(directory, BACKLINK, &file) < 0 || !S_ISREG(file.stx_mode) ||
        file.stx_size > POINTER_MAX || node_path(fs, registration, NULL, &path) < 0)
        return NULL;

    AUTO_CLOSE int fd = openat(directory, BACKLINK, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (guard_read(fd, &content) < 0)
        return NULL;

    AUTO_FREE char *target = content.bytes;
    target[strcspn(target, "\r\n")] = '\0';
    return *target == '/' ? TAKE(target) : climb_out(path.root->host, path.text, target);
}

/*
 * To git in the guest a worktree that is not shared has gone, so `git worktree prune` and `git gc`
 * would remove its HEAD and its index.
 */
int pointer_may_remove(struct fs *fs, struct node *directory, const struct guard_path *path)
{
    const struct fs_share *share = &fs->shares[directory->share];
    struct statx file;

    if (!fs->guard.git || share->holds_all || !(directory = find_registration(directory)) ||
        text_equals(strrchr(path->text, '.'), ".lock"))
        return 0;

    AUTO_FREE char *pointer = read_backlink(fs, directory);
    if (!pointer || !text_equals(paths_name(pointer), ".git") ||
        share_with(fs, share, pointer, ON_HOST) || fs_stat(AT_FDCWD, pointer, &file) < 0)
        return 0;
    return guard_refuse(path, "it belongs to a worktree that the guest does not have");
}
