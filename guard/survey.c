/*
 * Finds the ordinary files that the user's repositories run or obey, and freezes them, so that
 * changes are held back: a core.hooksPath, included settings, hooks that are links. Only the user
 * can have made these arrangements, since the guard lets no guest make them.
 */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "guard/private.h"

#define LINKS_MAX 40    /* as the kernel's */
#define INCLUDES_MAX 10 /* nested, as git's */
#define SUBMODULE_DEPTH_MAX 16

struct survey {
    struct guard *guard;
    const struct guard_root *root;
    const char *worktree, *repository;
    int failure;
};

/* A file in the share that cannot be read may be one that a guest has made so. */
static void note_failure(struct survey *survey, const char *path, int result)
{
    if (guard_below(path, survey->root->host) && result != -ENOENT && result != -ENOTDIR &&
        result != -ENXIO && result != -ELOOP)
        survey->failure = result;
}

static void add_rule(struct survey *survey, const char *directory, const char *glob)
{
    int result = guard_add_rule(survey->guard, GUARD_HOOKED, directory, glob);

    if (result < 0)
        survey->failure = result;
}

/* Freezes each link on the way, and where the path ends, whether or not that exists. */
static void freeze(struct survey *survey, const char *path)
{
    AUTO_FREE char *pending = must_format("%s", path);
    char resolved[PATH_MAX] = "", target[PATH_MAX];
    char *rest = pending;
    unsigned links = 0;

    for (const char *name; (name = strsep(&rest, "/"));) {
        size_t length = strlen(resolved);

        if (!strcmp(name, "..") && length)
            *strrchr(resolved, '/') = '\0';
        if (!*name || !strcmp(name, ".") || !strcmp(name, ".."))
            continue;
        if (length + 1 + strlen(name) >= sizeof(resolved) || links == LINKS_MAX)
            return;
        snprintf(resolved + length, sizeof(resolved) - length, "/%s", name);

        ssize_t size = readlinkat(AT_FDCWD, resolved, target, sizeof(target) - 1);
        if (size <= 0)
            continue;

        AUTO_FREE char *through = must_format("%s/%s", resolved, rest ?: "");
        char *done = pending;
        add_rule(survey, strstr(through, "/../") ? resolved : through, "");
        rest = pending = must_format("%.*s/%s", (int)size, target, rest ?: "");
        free(done);
        resolved[*target == '/' ? 0 : length] = '\0';
        links++;
    }
    if (*resolved)
        add_rule(survey, resolved, "");
}

static void freeze_if_link(struct survey *survey, const char *path)
{
    struct stat file;

    if (fstatat(AT_FDCWD, path, &file, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(file.st_mode))
        freeze(survey, path);
}

static void for_each_entry(struct survey *survey, const char *directory, mode_t wanted,
                           void (*visit)(struct survey *survey, const char *path))
{
    AUTO_FREE char *inside = must_format("%s/.", directory);
    AUTO_CLOSE_LISTING DIR *listing = listing_open(AT_FDCWD, inside);
    const char *name;
    mode_t type;

    if (!listing)
        return note_failure(survey, directory, -errno);
    while (listing_next(listing, &name, &type) > 0) {
        if (type == wanted) {
            AUTO_FREE char *path = must_format("%s/%s", directory, name);

            visit(survey, path);
        }
    }
}

/* It is relative to the worktree, and the guest can add worktrees wherever it likes. */
static void freeze_in_any_worktree(struct survey *survey, const char *relative)
{
    AUTO_FREE char *glob = must_alloc(2 * strlen(relative) + sizeof("**/"));
    char *end = stpcpy(glob, "**/");

    for (const char *at = relative; *at; *end++ = *at++)
        if (strchr("*?[\\", *at))
            *end++ = '\\';
    if (!strstr(relative, "..") && relative[strspn(relative, "./")] && !strchr("/~", *relative))
        add_rule(survey, survey->root->host, glob);
}

static void survey_hooks_path(struct survey *survey, const char *value)
{
    AUTO_FREE char *setting = must_format("%s", value);
    size_t length = strlen(setting);

    /* Husky's hooks are in DIRECTORY/_, and each runs its namesake in DIRECTORY. */
    if (length > 2 && !strcmp(setting + length - 2, "/_"))
        setting[length - 2] = '\0';

    AUTO_FREE char *path = path_join(survey->worktree, setting);
    freeze(survey, path);
    freeze_in_any_worktree(survey, setting);
    for_each_entry(survey, path, S_IFLNK, freeze);
}

static void survey_settings(struct survey *survey, const char *file, unsigned depth)
{
    struct guard_content content;
    struct setting setting;
    int result = depth > INCLUDES_MAX ? -ELOOP : path_read(AT_FDCWD, file, 0, &content);

    freeze_if_link(survey, file);
    if (result < 0)
        return note_failure(survey, file, result);

    AUTO_FREE char *directory = must_format("%.*s", (int)(strrchr(file, '/') - file), file);
    AUTO_CLOSE_SETTINGS struct settings settings;
    settings_open(&settings, content);
    while (settings_next(&settings, &setting) > 0) {
        const char *last = strrchr(setting.key, '.');
        AUTO_FREE char *path = NULL;

        if (!*setting.value || !last)
            continue;
        if (!strcmp(setting.key, "core.hookspath")) {
            survey_hooks_path(survey, setting.value);
        } else if (!strcmp(setting.key, "core.fsmonitor") && strchr(setting.value, '/')) {
            path = path_join(survey->worktree, setting.value);
            freeze(survey, path);
            freeze_in_any_worktree(survey, setting.value);
        } else if (!strncmp(setting.key, "include", strlen("include")) && !strcmp(last, ".path")) {
            freeze(survey, path = path_join(directory, setting.value));
            survey_settings(survey, path, depth + 1);
        } else if (!strcmp(setting.key, "core.worktree") && survey->repository) {
            /* No link may take its place, or a checkout would write wherever that led. */
            AUTO_FREE char *worktree = path_join(survey->repository, setting.value);

            path = must_format("%s/.git/hooks/.", worktree);
            freeze(survey, path);
        }
    }
    free(content.bytes);
}

static void survey_repository(struct survey *survey, const char *directory);

static void survey_submodules(struct survey *survey, const char *directory)
{
    unsigned depth = 0;

    for (const char *at = strstr(directory, "/modules/"); at; at = strchr(at + 1, '/'))
        depth++;
    if (depth > SUBMODULE_DEPTH_MAX)
        return;
    if (is_repository(AT_FDCWD, directory, NULL))
        survey_repository(survey, directory);
    else
        for_each_entry(survey, directory, S_IFDIR, survey_submodules);
}

static void survey_repository(struct survey *survey, const char *directory)
{
    AUTO_FREE char *config = path_join(directory, "config");
    AUTO_FREE char *own_config = path_join(directory, "config.worktree");
    AUTO_FREE char *hooks = path_join(directory, "hooks");
    AUTO_FREE char *modules = path_join(directory, "modules");

    survey->repository = directory;
    survey_settings(survey, config, 0);
    survey_settings(survey, own_config, 0);
    survey->repository = NULL;
    freeze_if_link(survey, hooks);
    for_each_entry(survey, hooks, S_IFLNK, freeze);
    for_each_entry(survey, modules, S_IFDIR, survey_submodules);
}

static void survey_worktree(struct survey *survey, const char *directory)
{
    AUTO_FREE char *repository =
        path_read_pointer(directory, ".git", GUARD_GITFILE_PREFIX) ?: path_join(directory, ".git");
    AUTO_FREE char *common = path_read_pointer(repository, "commondir", "");

    survey->worktree = directory;
    survey_repository(survey, repository);
    if (common)
        survey_repository(survey, common);
}

static int conclude(const struct survey *survey, const struct guard_path *directory)
{
    if (!survey->failure || survey->failure == -EACCES)
        return survey->failure;
    return guard_refuse(directory, "cannot tell what its repository runs: %s",
                        survey->failure == -ENOSPC ? "there are too many rules"
                                                   : strerrordesc_np(-survey->failure));
}

/* As when .envrc, or all of .claude, is a link into the project. */
static void survey_autorun_links(struct survey *survey, const char *directory)
{
    for (const char *const *glob = guard_autorun_paths; *glob; glob++) {
        AUTO_FREE char *path = path_join(directory, *glob);
        AUTO_FREE char *first = must_format("%s/%.*s", directory, (int)strcspn(*glob, "/"), *glob);
        struct stat file;

        if (strchr(*glob, '*') || fstatat(AT_FDCWD, first, &file, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        if (S_ISLNK(file.st_mode))
            freeze(survey, path);
        else
            freeze_if_link(survey, path);
    }
}

int guard_survey(struct guard *guard, const struct guard_path *directory)
{
    struct survey survey = {guard, directory->root, .worktree = directory->text};
    const char *relative = guard_path_relative(directory);

    if (strstr(directory->text, "/.git/") || !strcmp(path_name(directory), ".git"))
        return 0;

    bool is_worktree = path_has(directory->root->fd, relative, ".git");
    if (guard->autorun && !directory->root->is_own && (is_worktree || !strcmp(relative, ".")))
        survey_autorun_links(&survey, directory->text);
    if (guard->git && is_worktree)
        survey_worktree(&survey, directory->text);
    if (guard->git && is_repository(directory->root->fd, relative, NULL))
        survey_repository(&survey, directory->text);
    return conclude(&survey, directory);
}

int guard_survey_host(struct guard *guard, const struct guard_root *root)
{
    const char *config_home = getenv("XDG_CONFIG_HOME");
    AUTO_FREE char *in_config_home =
        must_format("%s/git/config", config_home && *config_home ? config_home : "~/.config");
    const char *files[] = {getenv("GIT_CONFIG_SYSTEM") ?: "/etc/gitconfig",
                           getenv("GIT_CONFIG_GLOBAL") ?: "~/.gitconfig", in_config_home};
    struct survey survey = {guard, root, .worktree = root->host};
    struct guard_path around;

    if (!guard->git)
        return 0;
    if (guard_path_init(&around, root, "") < 0)
        return -ENAMETOOLONG;
    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        AUTO_FREE char *file = path_join("", files[i]);

        if (guard_below(file, root->host))
            freeze(&survey, file);
        survey_settings(&survey, file, 0);
    }
    for (; around.text[1]; path_parent(&around, &around))
        if (path_has(AT_FDCWD, around.text, ".git"))
            survey_worktree(&survey, around.text);
    guard_path_init(&around, root, "");
    return survey.failure == -EACCES ? 0 : conclude(&survey, &around);
}
