#include "cli/work/git.h"

#include <string.h>

#include "cli/program.h"

#define ARGUMENTS_MAX 32

static const char **append(const char **end, const char *const *words)
{
    while (*words)
        *end++ = *words++;
    return end;
}

static char *run(const char *const *place, const char *const *words, struct error *err)
{
    /* Set within a hook or an alias, these would mix another repository in. */
    static const char *const inherited[] = {"GIT_DIR",        "GIT_WORK_TREE",
                                            "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY",
                                            "GIT_COMMON_DIR", "GIT_NAMESPACE"};
    const char *argv[ARGUMENTS_MAX] = {0};
    const char **end =
        append(argv, WORDS("git", "--no-optional-locks", "--no-replace-objects", "-c",
                           "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c",
                           "advice.pushUpdateRejected=false"));

    for (size_t i = 0; i < ARRAY_SIZE(inherited); i++)
        unsetenv(inherited[i]);
    append(append(end, place), words);

    char *output = program_output(argv, NULL, err);
    size_t length = output ? strlen(output) : 0;
    if (length && output[length - 1] == '\n')
        output[length - 1] = '\0';
    if (!output && err->code == ENOENT)
        error_set(err, "there is no git on this host: install it");
    return output;
}

char *git_in_directory(const char *directory, const char *const *words, struct error *err)
{
    return run(WORDS("-C", directory), words, err);
}

char *git_in_repository(const json_t *repository, const char *const *words, struct error *err)
{
    return run(WORDS("-C", json_get_text(repository, "source"), "--git-dir",
                     json_get_text(repository, "common")),
               words, err);
}

char *git_in_worktree(const json_t *repository, const char *const *words, struct error *err)
{
    const char *path = json_get_text(repository, "path");

    return run(
        WORDS("-C", path, "--work-tree", path, "--git-dir", json_get_text(repository, "own")),
        words, err);
}

int git_done(char *output)
{
    int result = output ? 0 : -1;

    free(output);
    return result;
}
