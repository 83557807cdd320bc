#include "guard/spec.h"

#include <libgen.h>

#include "base/paths.h"
#include "guard/private.h"

static int hide_own_directories(struct guard *guard, const struct guard_root *root,
                                struct error *err)
{
    for (enum paths_kind kind = 0; kind < PATHS_KINDS; kind++) {
        AUTO_FREE char *path = paths_user(kind, "", err);

        if (!path)
            return -1;

        AUTO_FREE char *resolved = paths_resolve(path);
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

/* As guard_below, for a pattern in which the directory may have been written with backslashes. */
static const char *glob_below(const char *pattern, const char *directory)
{
    for (; *directory && *pattern; pattern++, directory++) {
        pattern += *pattern == '\\' && *directory != '\\';
        if (*pattern != *directory)
            return NULL;
    }
    return !*directory && *pattern == '/' ? pattern + 1 : NULL;
}

/*
 * As in .gitignore, a bare name is at any depth, and a path with a slash is from the workspace. One
 * that begins with a slash may mean the host's path, the guest's, or that too.
 */
static int add_pattern(struct guard *guard, enum guard_effect effect, const char *pattern,
                       const struct guard_root *root, bool is_workspace)
{
    const char *slash = strchr(pattern, '/');

    if (*pattern != '/' && (!slash || !slash[1])) {
        AUTO_FREE char *anywhere = must_format("**/%s", pattern);

        return guard_add_rule(guard, effect, root->host, anywhere);
    }
    if (*pattern == '/') {
        AUTO_FREE char *resolved = paths_resolve(pattern);
        const char *rest = guard_below(resolved, root->host) ?: glob_below(resolved, root->host) ?: guard_below(pattern, root->guest);

        if (rest)
            return guard_add_rule(guard, effect, root->host, rest);
        if (strpbrk(pattern, "*?[\\") && guard_add_rule(guard, effect, "", resolved) < 0)
            return -1;
    }
    if (!is_workspace)
        return 0;

    AUTO_FREE char *whole = must_format("%s/%s", root->host, pattern);
    AUTO_FREE char *behind_links = paths_resolve(whole);
    const char *other = guard_below(behind_links, root->host);
    return guard_add_rule(guard, effect, root->host, pattern)
               ?: other ? guard_add_rule(guard, effect, root->host, other)
                        : 0;
}

static int refuse_pattern(const char *option, const char *pattern, struct error *err)
{
    return error_usage(err, "--%s %s: the pattern is too long, or one of more than %d", option,
                       pattern, GUARD_RULES_MAX);
}

int guard_add_root(struct guard *guard, const struct spec *spec, const struct guard_root *root,
                   bool is_workspace, struct error *err)
{
    FOR_EACH (pattern, spec->hides)
        if (add_pattern(guard, GUARD_HIDDEN, pattern, root, is_workspace) < 0)
            return refuse_pattern("hide", pattern, err);
    FOR_EACH (pattern, spec->held_back)
        if (add_pattern(guard, GUARD_AUTORUN, pattern, root, is_workspace) < 0)
            return refuse_pattern("hold-back", pattern, err);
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
