#include "guard/spec.h"

#include <libgen.h>

#include "base/paths.h"
#include "guard/private.h"

void guard_init(struct guard *guard, const json_t *spec)
{
    guard->git = !json_is_true(json_object_get(spec, "no-git-guard"));
}

/* As realpath, but the end of the path need not exist yet. */
static char *resolve(const char *path)
{
    char *resolved = realpath(path, NULL);

    if (resolved)
        return resolved;

    AUTO_FREE char *head = must_format("%s", path);
    AUTO_FREE char *tail = must_format("%s", path);
    const char *parent = dirname(head);
    AUTO_FREE char *start = strcmp(parent, path) ? resolve(parent) : must_format("%s", path);
    return must_format("%s/%s", start[1] ? start : "", basename(tail));
}

static int hide_own_directories(struct guard *guard, const struct guard_root *root,
                                struct error *err)
{
    for (enum paths_kind kind = 0; kind < PATHS_KINDS; kind++) {
        AUTO_FREE char *path = paths_user(kind, "", err);

        if (!path)
            return -1;

        AUTO_FREE char *resolved = resolve(path);
        if (!strcmp(resolved, root->host))
            return error_set(err, "%s is agentvm-kvm's own directory, and cannot be shared", path);

        const char *spellings[] = {resolved, path};
        for (size_t i = 0; i < ARRAY_SIZE(spellings); i++)
            if (guard_below(spellings[i], root->host) &&
                guard_add_rule(guard, GUARD_HIDDEN, spellings[i], "") < 0)
                return error_set(err, "cannot hide %s", path);
    }
    return 0;
}

/* As in .gitignore, a bare name is at any depth. */
static int hide(struct guard *guard, const char *pattern, const struct guard_root *root,
                bool is_workspace)
{
    const char *slash = strchr(pattern, '/');
    AUTO_FREE char *glob = NULL;

    if (*pattern == '/') {
        AUTO_FREE char *resolved = resolve(pattern);
        const char *rest = guard_below(resolved, root->host) ?: guard_below(pattern, root->guest);

        glob = rest ? must_format("%s", rest) : NULL;
    } else if (!slash || !slash[1]) {
        glob = must_format("**/%s", pattern);
    } else if (is_workspace) {
        glob = must_format("%s", pattern);
    }
    return glob ? guard_add_rule(guard, GUARD_HIDDEN, root->host, glob) : 0;
}

int guard_add_root(struct guard *guard, const json_t *spec, const struct guard_root *root,
                   bool is_workspace, struct error *err)
{
    const json_t *patterns = json_object_get(spec, "hide");
    const json_t *pattern;
    size_t i;

    json_array_foreach (patterns, i, pattern) {
        if (hide(guard, json_string_value(pattern) ?: "", root, is_workspace) < 0)
            return error_set(err, "--hide %s: the pattern is too long, or one of more than %d",
                             json_string_value(pattern), GUARD_RULES_MAX);
    }
    /* There the guest would find the device process's own memory. */
    if (!root->host[1] && (guard_add_rule(guard, GUARD_HIDDEN, "/proc", "") < 0 ||
                           guard_add_rule(guard, GUARD_HIDDEN, "/sys", "") < 0))
        return error_set(err, "cannot hide /proc and /sys");
    if (hide_own_directories(guard, root, err) < 0)
        return -1;
    if (guard_survey_host(guard, root) < 0)
        return error_set(err, "the git guard cannot protect %s: see the line above", root->host);
    return 0;
}
