#include "base/git.h"

#include <fnmatch.h>

#include "base/program.h"

#define OF_SETTINGS                                                                                \
    "@(PATH|HOME|XDG_CONFIG_HOME|TMPDIR|USER|EMAIL|GIT_@(CONFIG_*|EXEC_PATH|COMMITTER_*))=*"
/* Set within a hook or an alias, these would mix another repository in. */
#define OF_REPOSITORY "GIT_@(DIR|WORK_TREE|INDEX_FILE|OBJECT_DIRECTORY|COMMON_DIR|NAMESPACE)=*"

static const char *const *vector_of(struct pool *pool, struct texts texts)
{
    APPEND(pool, &texts, NULL);
    return texts.items;
}

static struct texts environment_for(struct pool *pool, enum git_reach reach)
{
    struct texts env = {0};

    if (reach == GIT_ALONE)
        return texts_concat(
            pool, env,
            TEXTS("GIT_DIR=/nonexistent", "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1"));
    for (char **variable = environ; variable && *variable; variable++)
        if (reach == GIT_LOCAL ? fnmatch(OF_SETTINGS, *variable, FNM_EXTMATCH) == 0
                               : fnmatch(OF_REPOSITORY, *variable, FNM_EXTMATCH) != 0)
            APPEND(pool, &env, *variable);
    return env;
}

int git_run(struct pool *pool, struct git git, const char *const *words, struct error *err)
{
    struct texts argv = TEXTS("git", "--no-optional-locks", "--no-replace-objects", "-c",
                              "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c",
                              "advice.pushUpdateRejected=false", "-C", git.directory);

    if (git.git_dir)
        APPEND(pool, &argv, pool_format(pool, "--git-dir=%s", git.git_dir));
    if (git.work_tree)
        APPEND(pool, &argv, pool_format(pool, "--work-tree=%s", git.work_tree));

    struct texts env = environment_for(pool, git.reach);
    if (git.index)
        APPEND(pool, &env, pool_format(pool, "GIT_INDEX_FILE=%s", git.index));
    if (git.more_objects) /* a list, so a colon must be quoted */
        APPEND(pool, &env,
               pool_format(pool, "GIT_ALTERNATE_OBJECT_DIRECTORIES=\"%s\"", git.more_objects));

    struct program program = {.argv = vector_of(pool, texts_concat(pool, argv, texts_of(words))),
                              .env = vector_of(pool, env),
                              .input = git.input,
                              .worst_status = git.worst_status};
    int output = program_run(&program, err);
    if (output < 0 && err->code == ENOENT)
        return error_set(err, "there is no git on this host: install it");
    return output;
}

char *git_text(struct pool *pool, struct git git, const char *const *words, struct error *err)
{
    return program_text(pool, git_run(pool, git, words, err), err);
}
