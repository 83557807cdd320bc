#include "core/repository_view.h"

#include "base/paths.h"

#define COMMITS_MAX "100" /* that are listed for one branch */
#define BRANCHES "/refs/heads/"

static struct texts split_lines(struct pool *pool, char *text)
{
    struct texts lines = {0};

    for (const char *line; (line = strsep(&text, "\n"));)
        if (*line)
            APPEND(pool, &lines, line);
    return lines;
}

/* One that git would quote, or take for a pattern with magic, is simply shown. */
static bool fits_a_line(const char *path)
{
    for (const unsigned char *at = (const unsigned char *)path; *at; at++)
        if (*at < ' ' || *at == 0x7f || *at == '"' || *at == '\\')
            return false;
    return *path != ':';
}

struct texts repository_ask(struct pool *pool, struct git git, const char *const *words)
{
    return split_lines(pool, git_text(pool, git, words, &(struct error){0}));
}

struct map repository_find_ignored(struct pool *pool, const char *root, struct texts paths,
                                   struct texts asked_for)
{
    struct texts plain = {0};
    struct map ignored = {0};

    FOR_EACH (path, paths)
        if (fits_a_line(path))
            APPEND(pool, &plain, path);
    if (!plain.count)
        return ignored;
    FOR_EACH (path, asked_for) { /* a rule can be for directories alone */
        if (fits_a_line(path)) {
            APPEND(pool, &plain, path);
            APPEND(pool, &plain, pool_format(pool, "%s/", path));
        }
    }

    struct git git = {GIT_LOCAL, root, .worst_status = 1,
                      .input = texts_join(pool, plain, "", "\n")};
    struct texts matched = repository_ask(
        pool, git, WORDS("-c", "core.quotePath=false", "check-ignore", "--no-index", "--stdin"));
    if (!matched.count)
        return ignored;

    struct texts tracked = repository_ask(pool, git,
                                          WORDS("-c", "core.quotePath=false", "ls-files",
                                                "--cached", "--ignored", "--exclude-standard"));
    FOR_EACH (path, matched)
        map_put(pool, &ignored, path, path);
    FOR_EACH (asked, asked_for)
        if (texts_have(matched, asked) || texts_have(matched, pool_format(pool, "%s/", asked)))
            FOR_EACH (path, matched)
                if (paths_is_within(path, asked))
                    map_put(pool, &ignored, path, NULL);
    FOR_EACH (path, tracked)
        map_put(pool, &ignored, path, NULL);
    return ignored;
}

const char *repository_branch_of(const char *path)
{
    const char *found = strstr(path, BRANCHES), *log = strstr(path, "/logs" BRANCHES);

    return found && !(log && log < found) ? found + strlen(BRANCHES) : NULL;
}

const char *repository_parse_id(struct pool *pool, const char *text)
{
    size_t length = strspn(text, "0123456789abcdef");

    return (length == 40 || length == 64) && !text[length + strspn(text + length, " \t\r\n")]
               ? pool_format(pool, "%.*s", (int)length, text)
               : NULL;
}

struct texts repository_list_commits(struct pool *pool, struct git git, const char *tip,
                                     struct texts except)
{
    struct texts words = texts_concat(
        pool, TEXTS("rev-list", "--oneline", "--max-count=" COMMITS_MAX, tip, "--not"), except);

    APPEND(pool, &words, NULL);
    return repository_ask(pool, git, words.items);
}
