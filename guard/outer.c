#include "guard/outer.h"

#include <fcntl.h>
#include <libgen.h>
#include <unistd.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "guard/private.h"

static const char *resolve(struct pool *pool, char *path)
{
    AUTO_FREE char *given = path;

    return given ? pool_adopt(pool, realpath(given, NULL)) : NULL;
}

static const char *parent_of(struct pool *pool, const char *path)
{
    return dirname(pool_format(pool, "%s", path));
}

/*
 * Follows no link: a guest may have put one where a worktree was. Git writes real paths, relative
 * to real paths.
 */
static const char *simplify(struct pool *pool, char *path)
{
    AUTO_FREE char *given = path;
    char *simple = pool_alloc(pool, strlen(given ?: "") + 2), *rest = given;

    for (const char *name; (name = strsep(&rest, "/"));) {
        if (!strcmp(name, "..") && *simple)
            *strrchr(simple, '/') = '\0';
        else if (*name && strcmp(name, ".") != 0)
            stpcpy(stpcpy(simple + strlen(simple), "/"), name);
    }
    return simple;
}

static const char *worktree_of(struct pool *pool, const char *own)
{
    return parent_of(pool, simplify(pool, path_read_pointer(own, "gitdir", "")));
}

static const char *common_of_linked(struct pool *pool, const char *own, const char *worktree)
{
    const char *all = parent_of(pool, own), *common = parent_of(pool, all);

    return text_equals(paths_name(all), "worktrees") &&
                   text_equals(resolve(pool, path_read_pointer(own, "commondir", "")), common) &&
                   text_equals(worktree_of(pool, own), worktree)
               ? common
               : NULL;
}

static bool is_set_as_worktree(struct pool *pool, const char *repository, const char *file,
                               const char *worktree)
{
    struct guard_content content;
    struct setting setting;
    bool is_set = false;

    if (path_read(AT_FDCWD, pool_format(pool, "%s/%s", repository, file), 0, &content) < 0)
        return false;

    AUTO_CLOSE_SETTINGS struct settings settings;
    settings_open(&settings, content);
    while (settings_next(&settings, &setting) > 0)
        if (!strcmp(setting.key, "core.worktree"))
            is_set = text_equals(simplify(pool, path_join(repository, setting.value)), worktree);
    free(content.bytes);
    return is_set;
}

/* A submodule that a guest has added has no core.worktree, but is where git would look for it. */
static bool is_module_of_superproject(const char *repository, const char *worktree)
{
    const char *modules = strstr(repository, "/.git/modules/");

    return modules && !strncmp(repository, worktree, (size_t)(modules - repository)) &&
           !strcmp(worktree + (modules - repository), modules + strlen("/.git/modules"));
}

static const char *common_of(struct pool *pool, const char *own, const char *worktree)
{
    if (path_has(AT_FDCWD, own, "commondir"))
        return common_of_linked(pool, own, worktree);
    return is_set_as_worktree(pool, own, "config", worktree) ||
                   is_set_as_worktree(pool, own, "config.worktree", worktree) ||
                   is_module_of_superproject(own, worktree)
               ? own
               : NULL;
}

struct outer_repository guard_find_outer(struct pool *pool, const char *worktree)
{
    const char *own = resolve(pool, path_read_pointer(worktree, ".git", GUARD_GITFILE_PREFIX));
    struct stat file;

    if (!own || paths_is_within(own, worktree))
        return (struct outer_repository){0};

    const char *common = common_of(pool, own, worktree);
    if (!common || !is_repository(AT_FDCWD, common, NULL) || stat(common, &file) < 0 ||
        (file.st_uid != geteuid() && geteuid() != 0))
        return (struct outer_repository){.unconfirmed = own};
    return (struct outer_repository){.common = common, .own = own};
}

struct texts guard_list_worktrees(struct pool *pool, const char *common)
{
    const char *all = pool_format(pool, "%s/worktrees", common);
    struct texts names = {0}, worktrees = {0};

    file_list(pool, AT_FDCWD, all, &names, &(struct error){0});
    FOR_EACH (name, names) {
        const char *worktree = worktree_of(pool, pool_format(pool, "%s/%s", all, name));

        if (*worktree == '/')
            APPEND(pool, &worktrees, worktree);
    }
    return worktrees;
}
