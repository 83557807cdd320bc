/* Judges the content of git's small files. Each judge allows what it knows, and nothing else. */
#include <fcntl.h>

#include "base/paths.h"
#include "guard/private.h"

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

/* The directory of the host that a `.git` file names, if that is in the share or its repository. */
static char *find_target(const struct guard_path *path, const char *target)
{
    const struct guard_root *root = path->root;
    struct guard_path base;

    if (*target == '/' && root->outer && paths_is_within(target, root->outer))
        return must_format("%s", target);
    if (*target == '/') {
        target = guard_below(target, root->host) ?: guard_below(target, root->guest);
        return target && guard_path_init(&base, root, target) == 0 ? must_format("%s", base.text)
                                                                   : NULL;
    }
    path_parent(path, &base);
    for (; starts_with(target, "../") && guard_below(base.text, root->host); target += 3)
        path_parent(&base, &base);
    return must_format("%s/%s", base.text, target + (starts_with(target, "./") ? 2 : 0));
}

/* The repository in the share that `target` is, or is a worktree or a submodule of. */
static bool find_repository(const struct guard_root *root, const char *target,
                            struct guard_path *repository)
{
    const char *relative = guard_below(target, root->host);

    if (!relative || guard_path_init(repository, root, relative) < 0)
        return false;
    while (guard_below(repository->text, root->host)) {
        bool is_part = !strcmp(path_name(repository), "worktrees") ||
                       !strcmp(path_name(repository), "modules");

        path_parent(repository, repository);
        if (is_part && is_repository(root->fd, guard_path_relative(repository), NULL))
            return true;
    }
    return guard_path_init(repository, root, relative) == 0 &&
           is_repository(root->fd, relative, NULL);
}

/* A `.git` that only leads to the repository itself, as beside a `.bare`, makes no worktree. */
static bool is_in_a_worktree(const struct guard_path *repository)
{
    struct guard_path around = *repository;

    while (around.text[1]) {
        path_parent(&around, &around);

        AUTO_FREE char *target = path_read_pointer(around.text, ".git", GUARD_GITFILE_PREFIX);
        struct stat one, other;
        bool leads_there = target && fstatat(AT_FDCWD, target, &one, 0) == 0 &&
                           path_stat(repository, &other) == 0 && one.st_ino == other.st_ino;
        if (!leads_there && path_has(AT_FDCWD, around.text, ".git"))
            return true;
    }
    return false;
}

/*
 * A checkout writes any file but those below a .git. So a repository of another name is safe only
 * while no worktree is around it, and that goes for the one that this pointer would make too.
 */
static int weigh_gitfile(const struct guard_path *path, const char *text)
{
    if (!starts_with(text, GUARD_GITFILE_PREFIX))
        return 0;

    AUTO_FREE char *target = find_target(path, text + strlen(GUARD_GITFILE_PREFIX));
    AUTO_FREE char *framed = must_format("%s/", target ?: "..");
    const char *inside = target ? guard_below(target, path->root->host) : NULL;
    struct guard_path repository, worktree;

    if (!target || strstr(framed, "/../"))
        return -EPERM;
    if (!inside)
        return 0;

    const char *rest = framed + (inside - target) - 1;
    if (strstr(rest, "/.git/modules/") || strstr(rest, "/.git/worktrees/"))
        return 0;
    if (!find_repository(path->root, target, &repository))
        return -EPERM;
    path_parent(path, &worktree);
    return guard_below(repository.text, worktree.text) || is_in_a_worktree(&repository)
               ? GUARD_WAITS
               : 0;
}

static int judge_commondir(const struct guard_path *path, const char *text)
{
    struct guard_path own, worktrees, common;

    path_parent(path, &own);
    path_parent(&own, &worktrees);
    path_parent(&worktrees, &common);
    if (strcmp(text, "../..") != 0 || strcmp(path_name(&worktrees), "worktrees") != 0 ||
        is_named(path_name(&own), ".git") ||
        !(strstr(worktrees.text, "/.git/") || is_repository(AT_FDCWD, common.text, NULL)))
        return guard_refuse(path, "only a repository's worktree may have one, and only ../..");
    return 0;
}

static bool todo_runs_something(char *text)
{
    static const char *const commands[] = {
        "pick",  "p",     "reword",     "r",    "edit",   "e",     "squash", "s",     "fixup",
        "f",     "break", "b",          "drop", "d",      "label", "l",      "reset", "t",
        "merge", "m",     "update-ref", "u",    "revert", "noop",  NULL};

    for (char *line; (line = strsep(&text, "\n"));) {
        line += strspn(line, BLANKS);
        /* The user may have chosen another character for comments, but no command starts so. */
        if (*line >= 'a' && *line <= 'z' && !is_among(line, strcspn(line, BLANKS), commands))
            return true;
    }
    return false;
}

static bool has_unknown_apply_option(char *text)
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
            return true;
    }
    return false;
}

/* Without the end of its last line. */
static char *text_of(struct guard_content content)
{
    size_t length = content.size - (content.bytes[content.size - 1] == '\n');

    return memcpy(must_alloc(length + 1), content.bytes, length);
}

bool guard_waits(enum guard_kind kind, const struct guard_path *path, struct guard_content before,
                 struct guard_content after)
{
    if (kind == GUARD_FREE || kind == GUARD_INDEX || !after.size)
        return false;

    AUTO_FREE char *text = text_of(after);
    switch (kind) {
    case GUARD_CONFIG:
        return config_waits(before, after);
    case GUARD_GITFILE:
        return weigh_gitfile(path, text) == GUARD_WAITS;
    case GUARD_TODO:
        return todo_runs_something(text);
    case GUARD_STRATEGY:
        return !config_is_strategy(text);
    case GUARD_APPLY_OPTIONS:
        return has_unknown_apply_option(text);
    default:
        return false;
    }
}

void guard_amend(enum guard_kind kind, const struct guard_path *path, struct guard_content before,
                 struct guard_content *after)
{
    if (kind == GUARD_CONFIG)
        config_drop_worktree(path, before, after);
}

static int find_objection(enum guard_kind kind, const struct guard_path *path,
                          struct guard_content before, struct guard_content after)
{
    if (kind == GUARD_CONFIG)
        return config_judge(path, before, after);
    if (kind == GUARD_INDEX)
        return index_judge(path, after);
    if (memchr(after.bytes, '\0', after.size))
        return guard_refuse(path, "it is not text");

    AUTO_FREE char *text = text_of(after);
    if (kind == GUARD_GITFILE && weigh_gitfile(path, text) < 0)
        return guard_refuse(path, "it may point only to a repository in the same share");
    return kind == GUARD_COMMONDIR ? judge_commondir(path, text) : 0;
}

int guard_judge(enum guard_kind kind, const struct guard_path *path, struct guard_content before,
                struct guard_content after)
{
    if (kind == GUARD_FREE || !after.size)
        return 0;
    return find_objection(kind, path, before, after)
               ?: guard_waits(kind, path, before, after) ? GUARD_WAITS
                                                         : 0;
}

int guard_judge_strictly(enum guard_kind kind, const struct guard_path *path,
                         struct guard_content before, struct guard_content after)
{
    int result = guard_judge(kind, path, before, after);

    return result == GUARD_WAITS ? guard_refuse(path, "git on the host would run what it names")
                                 : result;
}
