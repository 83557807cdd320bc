/* Judges the content of git's small files. Each judge allows what it knows, and nothing else. */
#include "guard/private.h"

#define GITFILE_PREFIX "gitdir: "
#define BLANKS " \t\r"

static bool starts_with(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

static bool is_among(const char *word, size_t length, const char *const *words)
{
    for (; *words; words++)
        if (strlen(*words) == length && !memcmp(word, *words, length))
            return true;
    return false;
}

/* A checkout writes any file but those below a .git, so only there is a repository safe. */
static int judge_gitfile(const struct guard_path *path, const char *text)
{
    if (!starts_with(text, GITFILE_PREFIX))
        return 0;

    const char *target = text + strlen(GITFILE_PREFIX);
    const char *levels = guard_path_relative(path);
    if (*target == '/')
        target = guard_below(target, path->root->guest) ?: guard_below(target, path->root->host);
    else
        while (starts_with(target, "../") && (levels = strchr(levels + 1, '/')))
            target += strlen("../");

    AUTO_FREE char *rest = must_format("/%s/", target ?: "");
    if (strstr(rest, "/../") ||
        !(strstr(rest, "/.git/modules/") || strstr(rest, "/.git/worktrees/")))
        return guard_refuse(path, "it may point only into .git/modules or .git/worktrees, within "
                                  "the same share");
    return 0;
}

static int judge_commondir(const struct guard_path *path, const char *text)
{
    struct guard_path worktrees;

    path_parent(path, &worktrees);
    path_parent(&worktrees, &worktrees);
    if (strcmp(text, "../..") != 0 || strcmp(path_name(&worktrees), "worktrees") != 0 ||
        !strstr(worktrees.text, "/.git/"))
        return guard_refuse(path, "only a worktree in .git/worktrees may have one, and only ../..");
    return 0;
}

static int judge_todo(const struct guard_path *path, char *text)
{
    static const char *const commands[] = {
        "pick",  "p",     "reword",     "r",    "edit",   "e",     "squash", "s",     "fixup",
        "f",     "break", "b",          "drop", "d",      "label", "l",      "reset", "t",
        "merge", "m",     "update-ref", "u",    "revert", "noop",  NULL};

    for (char *line; (line = strsep(&text, "\n"));) {
        line += strspn(line, BLANKS);
        /* The user may have chosen another character for comments, but no command starts so. */
        if (*line >= 'a' && *line <= 'z' && !is_among(line, strcspn(line, BLANKS), commands))
            return guard_refuse(path, "git on the host would carry out \"%.100s\"", line);
    }
    return 0;
}

static int judge_apply_options(const struct guard_path *path, char *text)
{
    static const char *const options[] = {"-q",
                                          "-p",
                                          "-C",
                                          "--whitespace",
                                          "--ignore-space-change",
                                          "--ignore-whitespace",
                                          "--exclude",
                                          "--include",
                                          "--directory",
                                          "--reject",
                                          NULL};

    for (char *word; (word = strsep(&text, BLANKS "\n"));) {
        word += *word == '\'';
        if (*word && !is_among(word, strcspn(word, "='0123456789"), options))
            return guard_refuse(path, "git on the host would apply patches with %.100s", word);
    }
    return 0;
}

void guard_amend(enum guard_kind kind, const struct guard_path *path, struct guard_content before,
                 struct guard_content *after)
{
    if (kind == GUARD_CONFIG)
        config_drop_worktree(path, before, after);
}

int guard_judge(enum guard_kind kind, const struct guard_path *path, struct guard_content before,
                struct guard_content after)
{
    if (kind == GUARD_FREE || !after.size)
        return 0;
    if (kind == GUARD_CONFIG)
        return config_judge(path, before, after);
    if (kind == GUARD_INDEX)
        return index_judge(path, after);
    if (memchr(after.bytes, '\0', after.size))
        return guard_refuse(path, "it is not text");

    size_t length = after.size - (after.bytes[after.size - 1] == '\n');
    AUTO_FREE char *text = memcpy(must_alloc(length + 1), after.bytes, length);
    switch (kind) {
    case GUARD_GITFILE:
        return judge_gitfile(path, text);
    case GUARD_COMMONDIR:
        return judge_commondir(path, text);
    case GUARD_TODO:
        return judge_todo(path, text);
    case GUARD_APPLY_OPTIONS:
        return judge_apply_options(path, text);
    default:
        return config_is_strategy(text) ? 0 : guard_refuse(path, "git on the host would run it");
    }
}
