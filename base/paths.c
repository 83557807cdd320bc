#include "base/paths.h"

#include <libgen.h>

#include "base/file.h"

static const struct {
    const char *variable, *under_home, *under_ours;
} kinds[PATHS_KINDS] = {
    [PATHS_CONFIG] = {"XDG_CONFIG_HOME", ".config", "config"},
    [PATHS_STATE] = {"XDG_STATE_HOME", ".local/state", "state"},
    [PATHS_DATA] = {"XDG_DATA_HOME", ".local/share", "data"},
    [PATHS_CACHE] = {"XDG_CACHE_HOME", ".cache", "cache"},
    [PATHS_RUNTIME] = {"XDG_RUNTIME_DIR", ".cache", "cache"},
};

char *paths_user(enum paths_kind kind, const char *name, struct error *err)
{
    const char *ours = getenv("AGENTVM_HOME");
    const char *xdg = getenv(kinds[kind].variable);
    const char *home = getenv("HOME");
    const char *slash = *name ? "/" : "";

    if (ours && *ours)
        return must_format("%s/%s%s%s", ours, kinds[kind].under_ours, slash, name);
    /* After `su`, or in a tmux that has outlasted its login, it is another user's or is gone. */
    if (kind == PATHS_RUNTIME && xdg && access(xdg, W_OK) < 0)
        xdg = NULL;
    if (xdg && *xdg == '/') /* the XDG specification says to ignore a relative one */
        return must_format("%s/agentvm-kvm%s%s", xdg, slash, name);
    if (home && *home)
        return must_format("%s/%s/agentvm-kvm%s%s", home, kinds[kind].under_home, slash, name);
    error_set(err, "there is no place for state; set HOME or AGENTVM_HOME");
    return NULL;
}

int paths_open_user(enum paths_kind kind, const char *name, struct error *err)
{
    AUTO_FREE char *path = paths_user(kind, name, err);

    return path ? file_open_dir(path, err) : -1;
}

char *paths_resolve(const char *path)
{
    char *resolved = access(path, F_OK) == 0 ? realpath(path, NULL) : NULL; /* which is dearer */

    if (resolved)
        return resolved;

    AUTO_FREE char *head = must_format("%s", path);
    AUTO_FREE char *tail = must_format("%s", path);
    const char *parent = dirname(head);
    AUTO_FREE char *start = strcmp(parent, path) ? paths_resolve(parent) : must_format("%s", path);
    return must_format("%s/%s", start[1] ? start : "", basename(tail));
}

bool paths_is_within(const char *path, const char *directory)
{
    size_t length = directory ? strlen(directory) : 0;

    return length && strncmp(path, directory, length) == 0 &&
           (strcmp(directory, "/") == 0 || path[length] == '/' || !path[length]);
}

const char *paths_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}
