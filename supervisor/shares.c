/* Opens what the spec shares, and refuses what the user cannot have meant to. */
#include "supervisor/shares.h"

#include <fcntl.h>
#include <libgen.h>

#include "base/fd.h"
#include "base/git.h"
#include "base/hash.h"
#include "base/paths.h"
#include "guard/spec.h"
#include "supervisor/shares_private.h"

/* Below this the guest has the workspace's repository at its path on the host. */
#define GUEST_OUTER "/run/agentvm/host"

static int open_share(struct shares *shares, const char *what, const char *host, const char *guest,
                      bool read_only, struct error *err)
{
    struct stat file;

    if (strlen(guest) >= PATH_MAX)
        return error_usage(err, "the guest's path for %s is too long", host);
    if (shares->count == FS_SHARES_MAX)
        return error_set(err, "a sandbox can have at most %d shares", FS_SHARES_MAX);
    for (unsigned i = 0; i < shares->count; i++)
        if (shares->items[i].share.stage == SHARE_STAYS &&
            !strcmp(shares->items[i].share.guest, guest))
            return error_usage(err, "both %s and %s would be at %s in the guest",
                               shares->items[i].given, host, guest);

    struct open_share *item = &shares->items[shares->count++];
    *item = (struct open_share){.given = host,
                                .resolved = realpath(host, NULL),
                                .fd = -1,
                                .history = -1,
                                .store = HELD_NONE};
    if (!item->resolved && errno == ENOENT)
        return error_set(err,
                         "the %s %s is gone: put it back, or take it away with `agentvm-kvm update "
                         "--remove %s=%s`",
                         what, host, what, guest);
    if (!item->resolved || stat(item->resolved, &file) < 0 ||
        faccessat(AT_FDCWD, item->resolved, S_ISDIR(file.st_mode) ? R_OK | X_OK : R_OK,
                  AT_EACCESS) < 0)
        return error_errno(err, "cannot open the %s %s", what, host);
    if (!S_ISDIR(file.st_mode) && !S_ISREG(file.st_mode))
        return error_set(err, "the %s %s is neither a directory nor a regular file", what, host);
    item->share = (struct share){item->resolved, guest, .label = shares->count - 1,
                                 .read_only = read_only, .is_directory = S_ISDIR(file.st_mode)};

    AUTO_FREE char *copy = must_format("%s", item->resolved);
    item->fd = open(S_ISDIR(file.st_mode) ? copy : dirname(copy), O_PATH | O_DIRECTORY | O_CLOEXEC);
    return item->fd < 0 ? error_errno(err, "cannot open the %s %s", what, host) : 0;
}

int shares_open_mount(struct shares *shares, const struct mount *mount, struct error *err)
{
    if (open_share(shares, "mount", pool_format(&shares->pool, "%s", mount->host),
                   pool_format(&shares->pool, "%s", mount->guest), mount->read_only, err) < 0)
        return -1;
    shares->items[shares->count - 1].is_mount = !shares->spec->container;
    return 0;
}

static int open_all(struct shares *shares, struct mounts mounts, struct error *err)
{
    const struct spec *spec = shares->spec;

    if (spec->workspace) {
        if (open_share(shares, "workspace", spec->workspace, GUEST_WORKSPACE,
                       spec->workspace_mode != WORKSPACE_LIVE, err) < 0)
            return -1;
        shares->items[0].share.is_reviewed = spec->workspace_mode == WORKSPACE_REVIEW;
        if (!shares->items[0].share.is_directory)
            return error_set(err, "the workspace %s is not a directory: share a file with --mount",
                             spec->workspace);
    }
    FOR_EACH (mount, mounts)
        if (shares_open_mount(shares, mount, err) < 0)
            return -1;
    return 0;
}

static int check_breadth(const struct shares *shares, const char *path, struct error *err)
{
    AUTO_FREE char *home = realpath(getenv("HOME") ?: "/", NULL);

    if (shares->spec->share_home || !paths_is_within(home ?: "/", path))
        return 0;
    return error_of(err, ERROR_REFUSED,
                    "sharing %s gives the guest %s: share a project's directory, or confirm "
                    "with --share-home",
                    path, path[1] ? "your whole home directory" : "every file that you can read");
}

/* An earlier guest could have put a link where the user remembers a file or a directory. */
static int check_links(const struct shares *shares, const struct open_share *item,
                       struct error *err)
{
    AUTO_FREE char *path = must_format("%s", item->given);
    struct stat file;

    for (char *slash; (slash = strrchr(path, '/'));) {
        bool is_link = lstat(path, &file) == 0 && S_ISLNK(file.st_mode);

        *slash = '\0';

        AUTO_FREE char *directory = is_link ? realpath(*path ? path : "/", NULL) : NULL;
        for (unsigned i = 0; directory && i < shares->count; i++) {
            const struct share *around = &shares->items[i].share;

            if (!around->read_only && paths_is_within(directory, around->host) &&
                !paths_is_within(item->resolved, around->host))
                return error_of(err, ERROR_REFUSED,
                                "%s leads to %s through a link that a guest could have made: "
                                "if you mean that path, name it",
                                item->given, item->resolved);
        }
    }
    return 0;
}

static struct guard_root root_of(const struct open_share *item)
{
    return (struct guard_root){item->fd, item->share.host, .guest = item->share.guest};
}

/* Where there is no git or no repository, nothing is tracked. */
static const char *find_tracked(struct shares *shares, const struct guard_root *root)
{
    struct git git = {.reach = GIT_LOCAL, .directory = root->host};
    int output = git_run(&shares->pool, git, WORDS("ls-files", "-z"), &(struct error){0});
    FILE *names = output < 0 ? NULL : fdopen(output, "r");
    AUTO_FREE char *name = NULL;
    struct guard_path path;
    size_t capacity = 0;
    bool found = false;

    while (names && !found && getdelim(&name, &capacity, '\0', names) > 0)
        found = guard_path_init(&path, root, name) == 0 &&
                guard_covers(&shares->guard, GUARD_HIDDEN, &path);
    if (names)
        fclose(names);
    return found ? pool_adopt(&shares->pool, TAKE(name)) : NULL;
}

const char *shares_find_exposed(struct shares *shares)
{
    /* No guard keeps a container's repositories safe for the host's git. */
    bool may_be_exposed = shares->spec->hides.count && !shares->spec->container;
    const char *name = NULL;

    for (unsigned i = 0; i < shares->count && may_be_exposed && !name; i++) {
        struct guard_root root = root_of(&shares->items[i]);

        name = shares->items[i].share.is_directory ? find_tracked(shares, &root) : NULL;
    }
    return name;
}

int shares_protect(struct shares *shares, unsigned first, struct error *err)
{
    const struct spec *spec = shares->spec;

    shares->guard.git = !spec->no_git_guard;
    for (unsigned i = first; i < shares->count; i++) {
        const struct open_share *item = &shares->items[i];
        struct guard_root root = root_of(item);

        if (check_links(shares, item, err) < 0)
            return -1;
        if (item->share.is_directory && !shares_is_container_root(item) &&
            (check_breadth(shares, root.host, err) < 0 ||
             guard_add_root(&shares->guard, spec, &root, i == 0 || !spec->workspace, err) < 0))
            return -1;
    }
    return 0;
}

static bool hides_pointer(const struct shares *shares)
{
    struct guard_root root = root_of(&shares->items[0]);
    struct guard_path pointer;

    return guard_path_init(&pointer, &root, ".git") < 0 ||
           guard_covers(&shares->guard, GUARD_HIDDEN, &pointer);
}

static bool is_shared(const struct shares *shares, const char *host)
{
    for (unsigned i = 0; i < shares->count; i++)
        if (paths_is_within(host, shares->items[i].share.host))
            return true;
    return false;
}

/* A bare repository may have its worktrees inside it, and those are not shared with it. */
static int hide_worktrees(struct shares *shares, struct error *err)
{
    struct texts worktrees = guard_list_worktrees(&shares->pool, shares->outer.common);

    FOR_EACH (worktree, worktrees)
        if (guard_below(worktree, shares->outer.common) &&
            guard_add_rule(&shares->guard, GUARD_HIDDEN, worktree, "") < 0)
            return error_set(err, "cannot hide the worktree %s", worktree);
    return 0;
}

/* Git needs it if the workspace is a linked worktree or a submodule. A mount may have it already.
 */
static int add_repository(struct shares *shares, struct error *err)
{
    const struct share *workspace = &shares->items[0].share;
    unsigned index = shares->count;

    if (!shares->spec->workspace || hides_pointer(shares))
        return 0;
    shares->outer = guard_find_outer(&shares->pool, workspace->host);
    if (shares->outer.unconfirmed && is_shared(shares, shares->outer.unconfirmed))
        shares->outer.unconfirmed = NULL;

    const char *common = shares->outer.common;
    if (!common || is_shared(shares, common))
        return 0;
    if (!guard_below(workspace->host, common))
        shares->alias = pool_format(&shares->pool, GUEST_OUTER "%s", workspace->host);
    if (open_share(shares, "repository", common,
                   pool_format(&shares->pool, GUEST_OUTER "%s", common), workspace->read_only,
                   err) < 0)
        return -1;
    return shares_protect(shares, index, err) ?: hide_worktrees(shares, err);
}

/* A mount that was removed has nothing left to lose, and the guest gets the new one. */
int shares_check_unmoved(const struct shares *shares, struct error *err)
{
    for (unsigned i = 0; i < shares->count; i++) {
        const struct open_share *item = &shares->items[i];
        bool is_workspace = i == 0 && shares->spec->workspace;
        struct stat held, named;

        if (item->share.is_directory && (is_workspace || !item->share.read_only) &&
            fstat(item->fd, &held) == 0 && stat(item->resolved, &named) == 0 &&
            (held.st_ino != named.st_ino || held.st_dev != named.st_dev) &&
            (is_workspace || held.st_nlink))
            return error_of(err, ERROR_WRONG_STATE,
                            "%s is no longer the directory that the guest has as %s",
                            item->resolved, item->share.guest);
    }
    return 0;
}

struct shares *shares_open(const struct spec *spec, struct error *err)
{
    return shares_open_with(spec, spec->mounts, err);
}

struct shares *shares_open_with(const struct spec *spec, struct mounts mounts, struct error *err)
{
    struct shares *shares = must_alloc(sizeof(*shares));

    shares->spec = spec;
    shares->channel = shares->cue_file = shares->deputy_socket = -1;
    if (open_all(shares, mounts, err) == 0 && shares_add_shadows(shares, err) == 0 &&
        shares_protect(shares, 0, err) == 0 && add_repository(shares, err) == 0)
        return shares;
    shares_close(shares);
    return NULL;
}

void shares_close_item(struct shares *shares, struct open_share *item)
{
    shares_close_aside(shares, item);
    fd_close(&item->fd);
    free(item->resolved);
}

void shares_close(struct shares *shares)
{
    if (!shares)
        return;
    shares_close_history(shares);
    shares_end_deputy(shares);
    for (unsigned i = 0; i < shares->count; i++)
        shares_close_item(shares, &shares->items[i]);
    guard_free(&shares->guard);
    pool_free(&shares->pool);
    free(shares);
}

unsigned shares_count(const struct shares *shares)
{
    return shares->count;
}

const struct share *shares_get(const struct shares *shares, unsigned index)
{
    return &shares->items[index].share;
}

uint64_t shares_fingerprint(const struct shares *shares)
{
    uint64_t hash = HASH_START;

    FOR_EACH (shadow, shares->shadows)
        hash = hash_bytes(hash, shadow, strlen(shadow) + 1);
    /* In any order: a mount that was added has another place at the next start. */
    for (unsigned i = 0; i < shares->count; i++) {
        const struct share *share = &shares->items[i].share;
        uint64_t own = hash_bytes(HASH_START, share->host, strlen(share->host) + 1);

        own = hash_bytes(own, share->guest, strlen(share->guest) + 1);
        own =
            hash_bytes(own, (bool[]){share->read_only, share->is_directory, share->is_reviewed}, 3);
        hash += share->stage == SHARE_GONE ? 0 : own;
    }
    return hash;
}

const char *shares_alias(const struct shares *shares)
{
    return shares->alias;
}

const char *shares_unconfirmed(const struct shares *shares)
{
    return shares->outer.unconfirmed;
}
