#include "core/work/summary.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "core/review/review.h"
#include "core/work/submodules.h"
#include "core/work/worktree.h"

/* clang-format off */
static const struct shape counts_shape = SHAPE(worktree_counts,
    MEMBER(worktree_counts, uncommitted, "uncommitted", 0),
    MEMBER(worktree_counts, commits, "commits", 0),
    MEMBER(worktree_counts, unpushed, "unpushed", 0));

static const struct shape worktree_shape = SHAPE(worktree_summary,
    MEMBER(worktree_summary, name, "name", 0),
    MEMBER(worktree_summary, path, "path", 0),
    MEMBER(worktree_summary, branch, "branch", 0),
    MEMBER(worktree_summary, pull_request, "pull-request", 0),
    MEMBER(worktree_summary, error, "error", MEMBER_SPARSE),
    MEMBER_AS(worktree_summary, counts, NULL, counts_shape, MEMBER_INLINE));

const struct shape work_summary_shape = SHAPE(work_summary,
    MEMBER(work_summary, ticket, "ticket", 0),
    MEMBER_AS(work_summary, repositories, "repositories", worktree_shape, MEMBER_LIST));
/* clang-format on */

/* `text` may be NULL, after a failure. */
static bool count_lines(const char *text, uint64_t *count)
{
    *count = text && *text ? text_line_of(text, strchr(text, '\0')) : 0;
    return text;
}

static int examine(const struct ticket *ticket, const struct repository *repository,
                   struct worktree_summary *summary, struct error *err)
{
    struct pool *pool = ticket->pool;
    struct git git = {GIT_LOCAL, repository->path, repository->own, .work_tree = repository->path};
    const char *ref = pool_format(pool, "refs/heads/%s", ticket->branch);
    const char *const *status =
        WORDS("status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=none");
    const char *const *unpushed =
        WORDS("rev-list", "--ignore-missing", "HEAD", ref, "--not", repository->start,
              repository->pushed ?: repository->start, "--remotes", "--");
    struct worktree_counts counts;
    struct stat file;

    if (lstat(repository->path, &file) < 0 || !S_ISDIR(file.st_mode))
        return error_set(err, "its worktree is gone");

    const char *branch = git_text(pool, git, WORDS("branch", "--show-current"), err);
    if (!branch || !count_lines(git_text(pool, git, status, err), &counts.uncommitted) ||
        !count_lines(worktree_log(ticket, repository, "%H", err), &counts.commits) ||
        !count_lines(git_text(pool, git, unpushed, err), &counts.unpushed))
        return -1;
    summary->branch = *branch ? branch : NULL;
    summary->counts = POOL_COPY(pool, counts);
    return 0;
}

struct worktree_summary worktree_summarize(const struct ticket *ticket,
                                           const struct repository *repository)
{
    struct worktree_summary summary = {repository->name, repository->path,
                                       .pull_request = repository->pull_request};
    struct error err;

    if (examine(ticket, repository, &summary, &err) < 0)
        summary.error = pool_format(ticket->pool, "%s", err.text);
    return summary;
}

int work_summarize(struct pool *pool, const char *sandbox, const struct work_summary **summary,
                   struct error *err)
{
    AUTO_TICKET struct ticket ticket = TICKET_NONE;

    if (ticket_open(pool, &ticket, sandbox, err) < 0)
        return err->code == ENOENT ? 0 : -1;

    struct work_summary work = {.ticket = ticket.text};
    FOR_EACH (repository, ticket.repositories)
        APPEND(pool, &work.repositories, POOL_COPY(pool, worktree_summarize(&ticket, repository)));
    *summary = POOL_COPY(pool, work);
    return 0;
}

static int check_worktree(struct worktree_summary summary, struct error *err)
{
    if (!summary.counts)
        return error_set(err, "cannot tell whether %s holds work: %s; --force drops it",
                         summary.path, summary.error);
    if (summary.counts->uncommitted)
        return error_set(err,
                         "%s has uncommitted work: commit it and run `agentvm-kvm pr`, or drop it "
                         "with --force",
                         summary.path);
    if (summary.counts->unpushed)
        return error_set(err,
                         "%s has unpushed commits: run `agentvm-kvm pr`, or go on with --force",
                         summary.path);
    return 0;
}

/* Their repositories go with the worktree. */
static int check_submodules(struct pool *pool, const struct repository *repository,
                            struct error *err)
{
    const char *path;

    if (submodules_find_unpushed(pool, repository, &path, err) < 0)
        return error_wrap(err, "only --force drops %s, whose submodules cannot be read",
                          repository->path);
    if (path)
        return error_set(
            err, "the submodule %s has unpushed commits: push them, or drop them with --force",
            path);
    return 0;
}

int work_check_pushed(const struct ticket *ticket, struct error *err)
{
    struct texts worktrees = {0}, entries = {0};
    struct texts held = review_list_held(ticket->pool, ticket->directory, 0);

    if (held.count)
        return error_of(
            err, ERROR_REFUSED,
            "a change to %s is held back: `agentvm-kvm apply %s` writes it, and --force drops it",
            held.items[0], ticket->directory);
    FOR_EACH (repository, ticket->repositories) {
        if (check_worktree(worktree_summarize(ticket, repository), err) < 0 ||
            check_submodules(ticket->pool, repository, err) < 0)
            return error_as(err, ERROR_REFUSED);
        APPEND(ticket->pool, &worktrees, repository->name);
    }
    if (file_list(ticket->pool, AT_FDCWD, ticket->directory, &entries, err) < 0)
        return err->code == ENOENT ? 0 : -1;
    FOR_EACH (entry, entries)
        if (!texts_have(worktrees, entry))
            return error_of(err, ERROR_REFUSED,
                            "%s/%s is in no repository: move it, or drop it with --force",
                            ticket->directory, entry);
    return 0;
}
