/* Opens what the spec shares, and refuses what the user cannot have meant to. */
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/spawn.h"
#include "guard/spec.h"
#include "sandbox/shares_private.h"

#define WORKSPACE "/workspace"

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static int open_share(struct shares *shares, const char *what, const char *host, const char *guest,
                      bool read_only, struct error *err)
{
    struct stat file;

    if (!host || !guest || strlen(guest) >= PATH_MAX)
        return error_set(err, "a mount needs a path on the host and one in the guest");
    if (shares->count == FS_SHARES_MAX)
        return error_set(err, "a sandbox can have at most %d shares", FS_SHARES_MAX);
    for (unsigned i = 0; i < shares->count; i++)
        if (!strcmp(shares->items[i].share.guest, guest))
            return error_set(err, "both %s and %s would be at %s in the guest",
                             shares->items[i].given, host, guest);

    struct open_share *item = &shares->items[shares->count++];
    *item = (struct open_share){.given = host, .resolved = realpath(host, NULL), .fd = -1};
    if (!item->resolved || stat(item->resolved, &file) < 0 ||
        access(item->resolved, S_ISDIR(file.st_mode) ? R_OK | X_OK : R_OK) < 0)
        return error_errno(err, "cannot open the %s %s", what, host);
    if (!S_ISDIR(file.st_mode) && !S_ISREG(file.st_mode))
        return error_set(err, "the %s %s is neither a directory nor a regular file", what, host);
    item->share = (struct share){item->resolved, guest, read_only, S_ISDIR(file.st_mode)};

    AUTO_FREE char *copy = must_format("%s", item->resolved);
    item->fd = open(S_ISDIR(file.st_mode) ? copy : dirname(copy), O_PATH | O_DIRECTORY | O_CLOEXEC);
    return item->fd < 0 ? error_errno(err, "cannot open the %s %s", what, host) : 0;
}

static int open_all(struct shares *shares, struct error *err)
{
    const char *workspace = text_at(shares->spec, "workspace");
    const char *mode = text_at(shares->spec, "workspace-mode") ?: "live";
    const json_t *mounts = json_object_get(shares->spec, "mount"), *mount;
    size_t i;

    if (workspace) {
        if (open_share(shares, "workspace", workspace, WORKSPACE, strcmp(mode, "live"), err) < 0)
            return -1;
        if (!shares->items[0].share.is_directory)
            return error_set(err, "the workspace %s is not a directory: share a file with --mount",
                             workspace);
    }
    json_array_foreach (mounts, i, mount) {
        if (open_share(shares, "mount", text_at(mount, "host"), text_at(mount, "guest"),
                       json_is_true(json_object_get(mount, "read-only")), err) < 0)
            return -1;
    }
    return 0;
}

static bool is_within(const char *path, const char *directory)
{
    return !strcmp(path, directory) || guard_below(path, directory);
}

static int check_breadth(const struct shares *shares, const char *path, struct error *err)
{
    AUTO_FREE char *home = realpath(getenv("HOME") ?: "/", NULL);

    if (json_is_true(json_object_get(shares->spec, "share-home")) || !is_within(home ?: "/", path))
        return 0;
    return error_set(err,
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

            if (!around->read_only && is_within(directory, around->host) &&
                !is_within(item->resolved, around->host))
                return error_set(err,
                                 "%s leads to %s through a link that a guest could have made: "
                                 "if you mean that path, name it",
                                 item->given, item->resolved);
        }
    }
    return 0;
}

static int add_shadow(struct shares *shares, const char *given, struct error *err)
{
    const struct open_share *workspace = &shares->items[0];
    const char *inside = *given != '/' ? given
                                       : guard_below(given, WORKSPACE)
                                             ?: guard_below(given, workspace->given);
    AUTO_FREE char *copy = must_format("%s", inside ?: "..");
    AUTO_FREE char *path = must_alloc(strlen(copy) + 2);
    char *rest = copy, *end = path;
    struct stat file;

    for (const char *name; (name = strsep(&rest, "/"));) {
        if (!strcmp(name, "..") || strlen(name) > NAME_MAX)
            return error_set(err, "--shadow %s: not a path in the workspace", given);
        if (!*name || !strcmp(name, "."))
            continue;
        if (*path && (fstatat(workspace->fd, path, &file, AT_SYMLINK_NOFOLLOW) < 0 ||
                      !S_ISDIR(file.st_mode)))
            return error_set(err, "--shadow %s: the workspace has no directory %s", given, path);
        end = stpcpy(*path ? stpcpy(end, "/") : end, name);
    }
    if (!*path || strlen(path) >= PATH_MAX)
        return error_set(err, "--shadow %s: name a directory within the workspace", given);
    if (fstatat(workspace->fd, path, &file, 0) == 0 && !S_ISDIR(file.st_mode))
        return error_set(err, "--shadow %s: not a directory; --hide is for files", given);
    for (size_t i = 0; i < json_array_size(shares->shadows); i++) {
        const char *other = json_string_value(json_array_get(shares->shadows, i));

        if (!strcmp(path, other))
            return 0;
        if (!strncmp(path, other, MIN(strlen(path), strlen(other))) &&
            (strlen(path) < strlen(other) ? other[strlen(path)] : path[strlen(other)]) == '/')
            return error_set(err, "--shadow %s and %s: one is inside the other", other, path);
    }
    json_array_append_new(shares->shadows, json_string(path));
    return 0;
}

static int add_shadows(struct shares *shares, struct error *err)
{
    const json_t *list = json_object_get(shares->spec, "shadow"), *path;
    size_t i;

    if (json_array_size(list) && !text_at(shares->spec, "workspace"))
        return error_set(err, "--shadow needs a --workspace");
    if (json_array_size(list) > FS_SHADOWS_MAX)
        return error_set(err, "a sandbox can shadow at most %d directories", FS_SHADOWS_MAX);
    json_array_foreach (list, i, path) {
        if (add_shadow(shares, json_string_value(path) ?: "", err) < 0)
            return -1;
    }
    return 0;
}

/* Where there is no git or no repository, nothing is tracked. */
static void warn_of_tracked(const struct guard *guard, const struct guard_root *root)
{
    AUTO_FREE char *name = NULL;
    struct guard_path path;
    struct error ignored;
    size_t capacity = 0;
    bool warned = false;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return;

    const char *argv[] = {"git",      "-C", root->host, "-c", "core.fsmonitor=false",
                          "ls-files", "-z", NULL};
    pid_t git = spawn_start(&(struct spawn){argv, .fds = (int[]){-1, ends[1], -1}, 3}, &ignored);
    FILE *names = fdopen(ends[0], "r");

    close(ends[1]);
    while (!warned && getdelim(&name, &capacity, '\0', names) > 0)
        if ((warned = guard_path_init(&path, root, name) == 0 &&
                      guard_covers(guard, GUARD_HIDDEN, &path)))
            log_line("warning: git tracks the hidden file %s: the guest can read it from the "
                     "history, and sees it as deleted",
                     name);
    fclose(names);
    if (git > 0)
        spawn_wait(git);
}

static int protect(struct shares *shares, struct error *err)
{
    bool hides = json_array_size(json_object_get(shares->spec, "hide"));

    guard_init(&shares->guard, shares->spec);
    for (unsigned i = 0; i < shares->count; i++) {
        const struct open_share *item = &shares->items[i];
        struct guard_root root = {item->fd, item->share.host, item->share.guest};
        bool is_workspace = i == 0 && text_at(shares->spec, "workspace");

        if (check_links(shares, item, err) < 0)
            return -1;
        if (!item->share.is_directory)
            continue;
        if (check_breadth(shares, root.host, err) < 0 ||
            guard_add_root(&shares->guard, shares->spec, &root, is_workspace, err) < 0)
            return -1;
        if (hides)
            warn_of_tracked(&shares->guard, &root);
    }
    return 0;
}

struct shares *shares_open(const json_t *spec, struct error *err)
{
    struct shares *shares = must_alloc(sizeof(*shares));

    shares->spec = json_deep_copy(spec);
    shares->shadows = json_array();
    shares->channel = -1;
    if (open_all(shares, err) == 0 && add_shadows(shares, err) == 0 && protect(shares, err) == 0)
        return shares;
    shares_close(shares);
    return NULL;
}

void shares_close(struct shares *shares)
{
    if (!shares)
        return;
    for (unsigned i = 0; i < shares->count; i++) {
        fd_close(&shares->items[i].fd);
        free(shares->items[i].resolved);
    }
    guard_free(&shares->guard);
    json_decref(shares->shadows);
    json_decref(shares->spec);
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
    AUTO_FREE char *shadows = json_dumps(shares->shadows, JSON_COMPACT);
    uint64_t hash = hash_bytes(HASH_START, shadows, strlen(shadows));

    for (unsigned i = 0; i < shares->count; i++) {
        const struct share *share = &shares->items[i].share;

        hash = hash_bytes(hash, share->host, strlen(share->host) + 1);
        hash = hash_bytes(hash, share->guest, strlen(share->guest) + 1);
        hash = hash_bytes(hash, (bool[]){share->read_only, share->is_directory}, 2);
    }
    return hash;
}

json_t *shares_shadows(const struct shares *shares)
{
    return shares->shadows;
}
