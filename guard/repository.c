/*
 * The git guard's map of a repository. It keeps one thing true: each directory that git would
 * accept as a repository, whatever its name and depth, holds no hook and no dangerous setting that
 * the guest put there. So a change inside one is judged, and a directory is inspected whole when
 * it becomes one, or moves into or out of one.
 */
#include <fcntl.h>
#include <unistd.h>

#include "guard/private.h"

#define DEPTH_MAX 64         /* of an inspection, which holds a descriptor for each level */
#define LINK_PROBE "testing" /* where `git init` points a link, to see whether links work */

/* What a directory is to git. It can be several at once. */
enum role {
    REPOSITORY = 1 << 0,
    REBASE_MERGE = 1 << 1,
    REBASE_APPLY = 1 << 2,
    SEQUENCER = 1 << 3,
    IN_HOOKS = 1 << 4, /* these three include all that is below */
    IN_REPOSITORY = 1 << 5,
    IN_DOT_GIT = 1 << 6,
};

static const struct {
    const char *name;
    unsigned role;
} parts[] = {
    {"hooks", IN_HOOKS},
    {"rebase-merge", REBASE_MERGE},
    {"rebase-apply", REBASE_APPLY},
    {"sequencer", SEQUENCER},
};

static const struct {
    const char *name;
    unsigned in;
    enum guard_kind kind;
} files[] = {
    {"config", REPOSITORY, GUARD_CONFIG},
    {"config.worktree", REPOSITORY, GUARD_CONFIG},
    {"commondir", REPOSITORY, GUARD_COMMONDIR},
    {"index", REPOSITORY, GUARD_INDEX},
    {"git-rebase-todo", REBASE_MERGE, GUARD_TODO},
    {"strategy", REBASE_MERGE, GUARD_STRATEGY},
    {"apply-opt", REBASE_APPLY, GUARD_APPLY_OPTIONS},
    {"todo", SEQUENCER, GUARD_TODO},
    {"opts", SEQUENCER, GUARD_CONFIG},
};

/* Either pair makes a repository: gitrepository-layout(5). A worktree borrows the first. */
static const char *const marks[][2] = {{"objects", "refs"}, {"commondir", "HEAD"}};

static bool is_mark(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(marks); i++)
        if (is_named(name, marks[i][0]) || is_named(name, marks[i][1]))
            return true;
    return false;
}

static bool has_mark(int base, const char *directory, const char *mark, const char *added)
{
    return (added && is_named(added, mark)) || path_has(base, directory, mark);
}

bool is_repository(int base, const char *directory, const char *added)
{
    for (size_t i = 0; i < ARRAY_SIZE(marks); i++)
        if (has_mark(base, directory, marks[i][0], added) &&
            has_mark(base, directory, marks[i][1], added))
            return true;
    return false;
}

static unsigned role_of_part(unsigned parent, const char *name)
{
    for (size_t i = 0; parent & REPOSITORY && i < ARRAY_SIZE(parts); i++)
        if (is_named(name, parts[i].name))
            return parts[i].role;
    return 0;
}

static enum guard_kind kind_of_file(unsigned parent, const char *name)
{
    if (is_named(name, ".git"))
        return GUARD_GITFILE;
    if (parent & REPOSITORY && !strncasecmp(name, "sharedindex.", strlen("sharedindex.")))
        return GUARD_INDEX;
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        if (parent & files[i].in && is_named(name, files[i].name))
            return files[i].kind;
    return GUARD_FREE;
}

static unsigned descend(unsigned parent, const char *name, bool has_marks)
{
    unsigned role = (parent & (IN_HOOKS | IN_REPOSITORY | IN_DOT_GIT)) | role_of_part(parent, name);

    if (is_named(name, ".git"))
        role |= IN_DOT_GIT;
    return has_marks || is_named(name, ".git") ? role | REPOSITORY | IN_REPOSITORY : role;
}

/* The role of the directory that holds `path`. */
static unsigned role_around(const struct guard_path *path)
{
    const size_t root_length = path_root_length(path);
    struct guard_path prefix = *path;
    unsigned role = 0;

    for (char *name = prefix.text, *end; (end = strchr(name, '/')); name = end + 1) {
        bool in_share = (size_t)(end - prefix.text) >= root_length;

        *end = '\0';
        role =
            descend(role, name,
                    in_share && is_repository(path->root->fd, guard_path_relative(&prefix), NULL));
        *end = '/';
    }
    return role;
}

/* Most files are told from git's by their path alone, with no look at the disk. */
static bool may_matter(const struct guard_path *path)
{
    const char *name = path_name(path);

    return kind_of_file(~0U, name) || role_of_part(REPOSITORY, name) || is_mark(name) ||
           strcasestr(path->text, "/hooks/");
}

static bool is_sample(const char *name)
{
    const char *suffix = strrchr(name, '.');

    return suffix && !strcmp(suffix, ".sample");
}

static bool is_hook(unsigned parent, const char *name, mode_t type)
{
    return parent & IN_HOOKS && !S_ISDIR(type) && !(S_ISREG(type) && is_sample(name));
}

bool guard_holds(const struct guard *guard, const struct guard_path *path, mode_t type)
{
    return rules_hold(guard, path, type) || is_named(path_name(path), GUARD_DRAFT) ||
           (guard->git && strcasestr(path->text, "/hooks/") &&
            is_hook(role_around(path), path_name(path), type));
}

/* The kind of a file of that type at `path`, in a directory with the role `parent`. */
static int check_entry(unsigned parent, const struct guard_path *path, mode_t type,
                       const char *link_target)
{
    const char *name = path_name(path);
    enum guard_kind kind = kind_of_file(parent, name);

    if (kind == GUARD_GITFILE && parent & IN_DOT_GIT)
        return guard_refuse(path, "a checkout there would write into a repository");
    if (S_ISDIR(type) || (!kind && is_hook(parent, name, type)))
        return GUARD_FREE;
    if (!S_ISREG(type) && (kind || role_of_part(parent, name)))
        return guard_refuse(path, "git on the host would follow it");
    if (S_ISLNK(type) && parent & IN_REPOSITORY && strcmp(link_target, LINK_PROBE) != 0)
        return guard_refuse(path, "git on the host would write through a link in a repository");
    return kind;
}

static int check_existing(unsigned parent, const struct guard_path *path, mode_t type,
                          int directory, const char *name)
{
    char target[sizeof(LINK_PROBE) + 1] = "";

    if (S_ISLNK(type) && readlinkat(directory, name, target, sizeof(target) - 1) < 0)
        return -errno;
    if (is_hook(parent, path_name(path), type))
        return guard_refuse(path, "git on the host would run a hook");
    return check_entry(parent, path, type, target);
}

/* The copy cuts off each descriptor and hard link that the guest got while the file was free. */
static int adopt(enum guard_kind kind, const struct guard_path *path, int directory,
                 const char *name)
{
    struct guard_content content = {0};
    struct stat file;
    int result = fstatat(directory, name, &file, AT_SYMLINK_NOFOLLOW) < 0
                     ? -errno
                     : path_read(directory, name, O_NOFOLLOW, &content);

    if (result < 0)
        return result;
    result = guard_judge_strictly(kind, path, (struct guard_content){0}, content);
    if (result == 0)
        result = install_content(directory, name, content, &file, 0);
    free(content.bytes);
    return result;
}

struct inspection {
    struct guard_path path; /* where the directory is about to be */
    unsigned inspected, depth;
};

/* Judges all that is in a directory, as if the guest were making it now. */
static int inspect(struct inspection *inspection, int parent, const char *directory, unsigned role)
{
    AUTO_CLOSE_LISTING DIR *listing = listing_open(parent, directory);
    struct guard_path *path = &inspection->path;
    const size_t length = strlen(path->text);
    const char *name;
    mode_t type;
    int result;

    if (!listing)
        return -errno;
    inspection->depth++;
    while ((result = listing_next(listing, &name, &type)) > 0) {
        int fd = dirfd(listing);

        if (inspection->depth > DEPTH_MAX || ++inspection->inspected > GUARD_INSPECTED_MAX)
            return guard_refuse(path, "it is too large or too deep to inspect");
        result = guard_path_append(path, name) ?: check_existing(role, path, type, fd, name);
        if (result > 0)
            result = adopt(result, path, fd, name);
        else if (result == 0 && S_ISDIR(type))
            result =
                inspect(inspection, fd, name, descend(role, name, is_repository(fd, name, NULL)));
        if (result < 0)
            return result;
        path->text[length] = '\0';
    }
    inspection->depth--;
    return result;
}

/* The role of the directory around `path` once that exists, which may make it a repository. */
static int role_after_arrival(const struct guard_path *path)
{
    struct inspection inspection = {0};
    unsigned role = role_around(path);

    path_parent(path, &inspection.path);

    const char *directory = guard_path_relative(&inspection.path);
    if (role & REPOSITORY || !is_mark(path_name(path)) ||
        !is_repository(path->root->fd, directory, path_name(path)))
        return (int)role;
    role |= REPOSITORY | IN_REPOSITORY;
    return inspect(&inspection, path->root->fd, directory, role) ?: (int)role;
}

int guard_may_create(const struct guard *guard, const struct guard_path *path, mode_t type,
                     const char *link_target)
{
    int result = rules_check_place(guard, path, type);

    if (result < 0 || !guard->git || (!S_ISLNK(type) && !may_matter(path)))
        return result;

    int role = role_after_arrival(path);
    return role < 0 ? role : check_entry((unsigned)role, path, type, link_target);
}

int guard_may_change(const struct guard *guard, const struct guard_path *path)
{
    int result = rules_check_place(guard, path, S_IFREG);

    if (result < 0 || !guard->git || !may_matter(path))
        return result;
    return check_entry(role_around(path), path, S_IFREG, NULL);
}

enum guard_kind guard_kind_of(const struct guard *guard, const struct guard_path *path)
{
    return guard->git && may_matter(path) ? kind_of_file(role_around(path), path_name(path))
                                          : GUARD_FREE;
}

bool guard_is_operation(const struct guard_path *path)
{
    const unsigned operations = REBASE_MERGE | REBASE_APPLY | SEQUENCER;

    return role_of_part(REPOSITORY, path_name(path)) & operations && role_around(path) & REPOSITORY;
}

int guard_may_move(const struct guard *guard, const struct guard_path *from,
                   const struct guard_path *to)
{
    const int root = from->root->fd;
    const char *source = guard_path_relative(from);
    struct stat file;

    if (!guard->git && !guard->rule_count)
        return GUARD_FREE;

    int result = path_stat(from, &file) ?: rules_check_move(guard, from, to, file.st_mode);
    if (result < 0 || !guard->git || (S_ISREG(file.st_mode) && !may_matter(to)))
        return result;

    int around = role_after_arrival(to);
    result = around < 0 ? around : check_existing((unsigned)around, to, file.st_mode, root, source);
    if (result != GUARD_FREE || !S_ISDIR(file.st_mode))
        return result;

    bool has_marks = is_repository(root, source, NULL);
    unsigned role = descend((unsigned)around, path_name(to), has_marks);
    /* An ordinary directory takes its repositories along whole, and they stay what they were. */
    if (!(role & IN_REPOSITORY) && !descend(role_around(from), path_name(from), has_marks))
        return GUARD_FREE;
    return inspect(&(struct inspection){.path = *to}, root, source, role);
}
