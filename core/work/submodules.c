#include "core/work/submodules.h"

#include <sys/stat.h>

#include "base/file.h"
#include "base/git.h"
#include "base/program.h"
#include "base/text.h"

#define DEPTH_MAX 16
#define GITLINK_MODE "160000 "
#define START_REF "refs/agentvm/start" /* the commit that came from the user's clone */

/* A work tree and its git directory. */
struct checkout {
    const char *tree, *git_dir;
};

struct gitlink {
    const char *path, *commit;
};
struct gitlinks LIST_OF(const struct gitlink);

static struct git git_at(struct checkout checkout, enum git_reach reach)
{
    return (struct git){reach, checkout.tree, checkout.git_dir, .work_tree = checkout.tree};
}

/* Of a command that was given -z. */
static int list_output(struct pool *pool, struct git git, const char *const *words,
                       struct texts *entries, struct error *err)
{
    int output = git_run(pool, git, words, err);
    struct stat file = {0};

    fstat(output, &file);

    const char *text = program_text(pool, output, err);
    for (const char *at = text; text && at < text + file.st_size; at += strlen(at) + 1)
        APPEND(pool, entries, at);
    return text ? 0 : -1;
}

/* The index has "MODE COMMIT STAGE\tPATH" for each file. */
static int list_gitlinks(struct pool *pool, struct checkout checkout, struct gitlinks *links,
                         struct error *err)
{
    struct texts entries = {0};

    if (access(pool_format(pool, "%s/.gitmodules", checkout.tree), F_OK) < 0)
        return 0;
    if (list_output(pool, git_at(checkout, GIT_LOCAL), WORDS("ls-files", "--stage", "-z"), &entries,
                    err) < 0)
        return -1;
    FOR_EACH (entry, entries) {
        if (!text_begins(entry, GITLINK_MODE) || !strchr(entry, '\t'))
            continue;

        const char *commit = entry + strlen(GITLINK_MODE);
        struct gitlink link = {strchr(entry, '\t') + 1,
                               pool_format(pool, "%.*s", (int)strcspn(commit, " "), commit)};
        APPEND(pool, links, POOL_COPY(pool, link));
    }
    return 0;
}

/* NULL unless it is a directory there, and no link or ".." has led to it. */
static const char *directory_below(struct pool *pool, const char *top, const char *relative)
{
    const char *real_top = pool_adopt(pool, realpath(top, NULL));
    const char *path = pool_format(pool, "%s/%s", real_top ?: top, relative);
    struct stat file;

    if (!text_equals(pool_adopt(pool, realpath(path, NULL)), path))
        return NULL;
    return stat(path, &file) == 0 && S_ISDIR(file.st_mode) ? path : NULL;
}

/* Its settings come as "submodule.NAME.path\nPATH". */
static const char *name_of(struct pool *pool, struct checkout parent, const char *path)
{
    struct texts entries = {0};

    list_output(
        pool, git_at(parent, GIT_LOCAL),
        WORDS("config", "--blob=HEAD:.gitmodules", "-z", "--get-regexp", "^submodule\\..*\\.path$"),
        &entries, &(struct error){0});
    FOR_EACH (entry, entries) {
        const char *name = entry + strlen("submodule."), *end = strstr(name, ".path\n");

        if (end && strcmp(end + strlen(".path\n"), path) == 0)
            return pool_format(pool, "%.*s", (int)(end - name), name);
    }
    return NULL;
}

/* Git keeps it below its parent's git directory, unless it was a repository before it was added. */
static struct checkout find_in_clone(struct pool *pool, struct checkout clone, const char *name,
                                     const char *path)
{
    const char *kept =
        name ? directory_below(pool, clone.git_dir, pool_format(pool, "modules/%s", name)) : NULL;

    return (struct checkout){
        pool_format(pool, "%s/%s", clone.tree, path),
        kept ?: directory_below(pool, clone.tree, pool_format(pool, "%s/.git", path))};
}

/* A checkout may fetch, as with LFS. */
static int fill(struct pool *pool, struct checkout new, const char *source, const char *commit,
                struct error *err)
{
    const char *url =
        git_text(pool, (struct git){GIT_LOCAL, "/", .git_dir = source, .work_tree = "/"},
                 WORDS("config", "remote.origin.url"), err);

    if (!git_text(pool, (struct git){GIT_LOCAL, .directory = new.tree}, WORDS("init", "--quiet"),
                  err) ||
        !git_text(pool, git_at(new, GIT_LOCAL),
                  WORDS("-c", "protocol.version=2", "fetch", "--quiet", "--update-shallow",
                        "--no-recurse-submodules", "--no-auto-gc", "--", source,
                        "refs/remotes/origin/*:refs/remotes/origin/*", "refs/tags/*:refs/tags/*",
                        pool_format(pool, "%s:" START_REF, commit)),
                  err) ||
        (url &&
         !git_text(pool, git_at(new, GIT_LOCAL), WORDS("remote", "add", "--", "origin", url), err)))
        return -1;
    return git_text(pool, git_at(new, GIT_REMOTE),
                    WORDS("checkout", "--quiet", "--no-recurse-submodules", "--detach", commit),
                    err)
               ? 0
               : -1;
}

static void check_out_below(struct caller *caller, struct checkout parent, struct checkout clone,
                            unsigned depth)
{
    struct pool *pool = caller->pool;
    struct gitlinks links = {0};
    struct error err;

    if (depth < DEPTH_MAX && list_gitlinks(pool, parent, &links, &err) < 0)
        caller_warn(caller, "cannot list the submodules of %s: %s", parent.tree, err.text);
    FOR_EACH (link, links) {
        struct checkout source =
            find_in_clone(pool, clone, name_of(pool, parent, link->path), link->path);
        const char *tree = directory_below(pool, parent.tree, link->path);
        struct checkout new = {tree, pool_format(pool, "%s/.git", tree ?: "")};

        if (!tree) /* a sparse checkout has left it out */
            continue;
        if (source.git_dir && fill(pool, new, source.git_dir, link->commit, &err) == 0) {
            if (depth) /* the top's settings are the clone's, which has done so */
                git_text(pool, git_at(parent, GIT_LOCAL),
                         WORDS("submodule", "init", "--", link->path), &err);
            check_out_below(caller, new, source, depth + 1);
            continue;
        }
        file_remove_tree(new.git_dir, &(struct error){0});
        caller_warn(caller,
                    "the submodule %s stays empty, as your clone cannot give its commit: `git "
                    "submodule update --init --recursive` in the sandbox fetches it",
                    tree);
    }
}

void submodules_check_out(struct caller *caller, const struct repository *repository)
{
    check_out_below(caller, (struct checkout){repository->path, repository->own},
                    (struct checkout){repository->source, repository->common}, 0);
}

static int find_unpushed_below(struct pool *pool, struct checkout parent, unsigned depth,
                               const char **path, struct error *err)
{
    struct gitlinks links = {0};

    if (depth < DEPTH_MAX && list_gitlinks(pool, parent, &links, err) < 0)
        return -1;
    FOR_EACH (link, links) {
        const char *tree = directory_below(pool, parent.tree, link->path);
        struct checkout submodule = {tree, pool_format(pool, "%s/.git", tree ?: "")};

        if (*path || !tree || access(submodule.git_dir, F_OK) < 0)
            continue;

        const char *commit = git_text(pool, git_at(submodule, GIT_LOCAL),
                                      WORDS("rev-list", "-1", "--ignore-missing", "HEAD",
                                            "--branches", "--not", "--remotes", START_REF, "--"),
                                      err);
        if (!commit || find_unpushed_below(pool, submodule, depth + 1, path, err) < 0)
            return -1;
        if (*commit)
            *path = tree;
    }
    return 0;
}

int submodules_find_unpushed(struct pool *pool, const struct repository *repository,
                             const char **path, struct error *err)
{
    *path = NULL;
    return find_unpushed_below(pool, (struct checkout){repository->path, repository->own}, 0, path,
                               err);
}
