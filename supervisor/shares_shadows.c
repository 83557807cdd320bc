/* What --shadow names: paths in the workspace, and names at any depth. */
#include <fcntl.h>

#include "base/paths.h"
#include "base/text.h"
#include "supervisor/shares_private.h"

static bool is_one_name(const char *name)
{
    return *name && !strpbrk(name, "/*?[") && strlen(name) <= NAME_MAX && strcmp(name, ".") != 0 &&
           strcmp(name, "..") != 0 && strcmp(name, ".git") != 0;
}

static int add_path(struct shares *shares, const char *given, struct error *err)
{
    const struct open_share *workspace = &shares->items[0];
    const char *inside = *given != '/' ? given
                                       : guard_below(given, GUEST_WORKSPACE)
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
    FOR_EACH (other, shares->shadows) {
        if (!strcmp(path, other))
            return 0;
        if (!strncmp(path, other, MIN(strlen(path), strlen(other))) &&
            (strlen(path) < strlen(other) ? other[strlen(path)] : path[strlen(other)]) == '/')
            return error_set(err, "--shadow %s and %s: one is inside the other", other, path);
    }
    APPEND(&shares->pool, &shares->shadows, pool_adopt(&shares->pool, TAKE(path)));
    return 0;
}

static int add_name(struct shares *shares, const char *given, struct error *err)
{
    char *pattern = pool_format(&shares->pool, "%s", given), *name = pattern + strlen(FS_ANY_DEPTH);
    struct stat file;

    if (text_equals(strrchr(name, '/'), "/"))
        *strrchr(name, '/') = '\0';
    if (!is_one_name(name))
        return error_set(err, "--shadow %s: only a directory's plain name can follow " FS_ANY_DEPTH,
                         given);
    if (!shares->are_shadows_fixed && !texts_have(shares->shadows, pattern))
        APPEND(&shares->pool, &shares->shadows, pattern);
    if (!shares->are_shadows_fixed ||
        (fstatat(shares->items[0].fd, name, &file, 0) == 0 && !S_ISDIR(file.st_mode)))
        return 0;
    return add_path(shares, name, err);
}

int shares_add_shadows(struct shares *shares, struct error *err)
{
    const struct spec *spec = shares->spec;

    /* Nothing can be made in the first, and the second lacks our patch. */
    shares->are_shadows_fixed = spec->workspace_mode == WORKSPACE_READ_ONLY || spec->kernel;
    if (spec->shadows.count > FS_SHADOWS_MAX)
        return error_usage(err, "a sandbox can shadow at most %d directories", FS_SHADOWS_MAX);
    FOR_EACH (given, spec->shadows)
        if ((text_begins(given, FS_ANY_DEPTH) ? add_name(shares, given, err)
                                              : add_path(shares, given, err)) < 0)
            return error_as(err, ERROR_USAGE);
    return 0;
}

struct texts shares_shadow_names(const struct shares *shares, struct pool *pool)
{
    struct texts names = {0};

    FOR_EACH (shadow, shares->shadows)
        if (!shares->are_shadows_fixed && !texts_have(names, paths_name(shadow)))
            APPEND(pool, &names, paths_name(shadow));
    return names;
}

struct texts shares_first_shadows(const struct shares *shares, struct pool *pool)
{
    struct texts paths = {0};

    FOR_EACH (shadow, shares->shadows)
        if (shares->are_shadows_fixed || (!text_begins(shadow, FS_ANY_DEPTH) &&
                                          faccessat(shares->items[0].fd, shadow, F_OK, 0) == 0))
            APPEND(pool, &paths, shadow);
    return paths;
}
