#include "core/work/pr.h"

#include "base/program.h"
#include "base/text.h"
#include "core/work/submodules.h"
#include "core/work/summary.h"
#include "core/work/worktree.h"

/* gh is told the repository by its URL, and never looks into one. Texts reach it as values. */
/* What lies between these is ours to write again. The rest of a description is the user's. */
#define SECTION_START "<!-- agentvm-kvm -->"
#define SECTION_END "<!-- /agentvm-kvm -->"
#define NO_GH "pull requests need GitHub's gh: install it, and run `gh auth login`"
#define SUBJECT "%<(100,trunc)%s"
#define LISTED_COMMITS_MAX 50

struct publication {
    struct caller *caller;
    struct pool *pool;
    const struct ticket *ticket;
    const struct options *flags;
    struct pulls *pulls;
};

struct listed_pull {
    const char *url, *body;
    bool is_from_fork;
};

/* clang-format off */
const struct shape pull_shape = SHAPE(pull,
    MEMBER(pull, name, "name", 0),
    MEMBER(pull, outcome, "outcome", 0),
    MEMBER(pull, url, "url", 0));

static const struct shape listed_shape = SHAPE(listed_pull,
    MEMBER(listed_pull, url, "url", 0),
    MEMBER(listed_pull, body, "body", 0),
    MEMBER(listed_pull, is_from_fork, "isCrossRepository", 0));
/* clang-format on */

/* `words` follow `gh pr`, and the repository follows them. gh runs git where it stands: so in /. */
static char *gh(struct pool *pool, const struct pull *pull, struct texts words, const char *input,
                struct error *err)
{
    const char *urls = pull->repository->url;
    struct texts argv = texts_concat(pool, TEXTS("gh", "pr"), words);

    APPEND(pool, &argv, pool_format(pool, "--repo=%.*s", (int)strcspn(urls, "\n"), urls));
    APPEND(pool, &argv, NULL);

    int output = program_run(&(struct program){argv.items, .input = input, .directory = "/"}, err);
    if (output < 0 && err->code == ENOENT)
        error_set(err, NO_GH);
    else if (output < 0)
        error_wrap(err, "gh pr %s", *words.items);
    return program_text(pool, output, err);
}

/* The guest can edit remotes, and would have us push with the user's rights wherever it liked. */
static int check_remote(struct pool *pool, struct repository *repository, bool force,
                        struct error *err)
{
    struct repository now = *repository;

    if (worktree_read_remote(pool, &now, err) < 0)
        return -1;
    if (!now.url)
        return error_set(err, "it has no remote to push to: add one with `git remote add`");
    if (!force && !text_equals(now.url, repository->url))
        return error_of(err, ERROR_REFUSED,
                        "it now pushes to %s, and did not when the ticket began: if that is "
                        "your own doing, go on with --force",
                        now.url);
    *repository = now;
    return 0;
}

/* One from a stranger's fork can have the same branch name. */
static int find_open(struct pool *pool, struct pull *pull, const char *branch, struct error *err)
{
    const char *text = gh(pool, pull,
                          TEXTS("list", pool_format(pool, "--head=%s", branch), "--state=open",
                                "--json=url,body,isCrossRepository"),
                          NULL, err);
    json_auto_t *json = text ? json_loads(text, 0, NULL) : NULL;
    struct LIST_OF(const struct listed_pull) list = {0};

    if (!text)
        return -1;
    if (shape_read_list(&listed_shape, &list, json, pool, err) < 0)
        return error_set(err, "gh pr list printed no list");
    FOR_EACH (item, list) {
        if (!pull->url && item->url && !item->is_from_fork) {
            pull->url = item->url;
            pull->body = item->body ?: "";
        }
    }
    return 0;
}

/* Whatever should stop the push goes wrong here. Trouble with gh does not. */
static int consider(const struct publication *work, struct repository *repository,
                    struct error *err)
{
    struct worktree_summary summary = worktree_summarize(work->ticket, repository);
    const char *branch = work->ticket->branch;

    if (summary.error)
        return error_set(err, "%s", summary.error);
    if (!text_equals(summary.branch, branch))
        return error_of(err, ERROR_WRONG_STATE,
                        "its worktree has left the branch %s: switch back to it", branch);
    if (summary.counts->uncommitted)
        caller_notice(work->caller, "%s has uncommitted work, which is left out", summary.name);
    if (!summary.counts->commits)
        return 0;

    struct pull *pull = POOL_COPY(
        work->pool, (struct pull){repository->name, "unchanged", .repository = repository});
    APPEND(work->pool, work->pulls, pull);
    const char *submodule;
    if (check_remote(work->pool, repository, work->flags->force, err) < 0 ||
        submodules_find_unpushed(work->pool, repository, &submodule, err) < 0)
        return -1;
    if (submodule)
        caller_warn(work->caller,
                    "warning: the submodule %s has commits that you must push yourself", submodule);
    if (find_open(work->pool, pull, branch, err) < 0)
        pull->trouble = pool_format(work->pool, "%s", err->text);
    return 0;
}

/* A branch that was rewritten replaces what we pushed last, and nothing that others have added. */
static int push(struct pool *pool, struct repository *repository, const char *branch,
                struct error *err)
{
    struct git local = git_of(repository, GIT_LOCAL);
    const char *pushed = repository->pushed, *ref = pool_format(pool, "refs/heads/%s", branch);
    const char *tip = git_text(pool, local, WORDS("rev-parse", "--verify", ref), err);

    if (!tip)
        return -1;

    bool rewritten =
        pushed && !git_text(pool, local, WORDS("merge-base", "--is-ancestor", pushed, tip), err);
    const char *lease =
        rewritten ? pool_format(pool, "--force-with-lease=%s:%s", ref, pushed) : "--no-force";
    if (!git_text(pool, git_of(repository, GIT_REMOTE),
                  WORDS("push", "--quiet", "--no-follow-tags", "--recurse-submodules=no", lease,
                        "--", repository->remote, pool_format(pool, "%s:%s", tip, ref)),
                  err))
        return error_wrap(err, "cannot push");
    repository->pushed = tip;
    return 0;
}

static const char *compose_section(const struct publication *work, const struct pull *pull,
                                   char *log)
{
    struct pool *pool = work->pool;
    struct texts items = {0}, links = {0};

    for (char *subject; items.count < LISTED_COMMITS_MAX && (subject = strsep(&log, "\n"));)
        APPEND(pool, &items, text_trim(subject));
    if (log)
        APPEND(pool, &items, "and more");
    FOR_EACH (other, *work->pulls)
        if (other != pull && other->url)
            APPEND(pool, &links, pool_format(pool, "%s: %s", other->name, other->url));
    return pool_format(pool, SECTION_START "\n%s%s" SECTION_END,
                       texts_join(pool, items, "- ", "\n"),
                       texts_join(pool, links, "\nGoes with ", "\n"));
}

/* The description that it has, with our section as it should now be. */
static const char *compose_body(const struct publication *work, const struct pull *pull,
                                struct error *err)
{
    char *log = worktree_log(work->ticket, pull->repository, SUBJECT, err);
    const char *old = pull->body ?: "", *start = strstr(old, SECTION_START), *after = NULL;

    if (!log)
        return NULL;
    /* The last, since a commit's subject can hold one too. */
    for (const char *at = start; at && (at = strstr(at, SECTION_END));)
        after = at += strlen(SECTION_END);

    const char *section = compose_section(work, pull, log);
    return after ? pool_format(work->pool, "%.*s%s%s", (int)(start - old), old, section, after)
                 : pool_format(work->pool, "%s%s%s", old, *old ? "\n\n" : "", section);
}

static const char *title_flag(const struct publication *work, const struct pull *pull,
                              struct error *err)
{
    if (work->flags->title)
        return pool_format(work->pool, "--title=%s", work->flags->title);

    char *log = worktree_log(work->ticket, pull->repository, SUBJECT, err);
    return log ? pool_format(work->pool, "--title=%s: %s", work->ticket->text,
                             text_trim(strsep(&log, "\n")))
               : NULL;
}

static int create(const struct publication *work, struct pull *pull, struct error *err)
{
    struct pool *pool = work->pool;
    const char *title = title_flag(work, pull, err), *base = pull->repository->base;

    if (!title || !(pull->body = compose_body(work, pull, err)))
        return -1;

    char *printed = gh(pool, pull,
                       TEXTS("create", pool_format(pool, "--head=%s", work->ticket->branch), title,
                             work->flags->draft ? "--draft" : "--draft=false", "--body-file=-",
                             base ? pool_format(pool, "--base=%s", base) : NULL),
                       pull->body, err);
    if (!printed)
        return -1;

    const char *text = text_trim(printed), *last_line = strrchr(text, '\n');
    pull->url = last_line ? last_line + 1 : text;
    pull->outcome = "opened";
    return 0;
}

static int push_and_open(const struct publication *work, struct pull *pull, struct error *err)
{
    const char *earlier = pull->repository->pushed;

    if (push(work->pool, pull->repository, work->ticket->branch, err) < 0 ||
        ticket_save(work->ticket, err) < 0)
        return -1;
    if (!text_equals(earlier, pull->repository->pushed))
        pull->outcome = pull->trouble ? "pushed" : "updated";
    if (pull->trouble)
        return 0;
    if (!pull->url && create(work, pull, err) < 0)
        return -1;
    pull->repository->pull_request = pull->url;
    return ticket_save(work->ticket, err);
}

/* Only now does each have a URL for the others to link to. */
static int update(const struct publication *work, struct pull *pull, struct error *err)
{
    const char *body = compose_body(work, pull, err);
    const char *title = work->flags->title ? title_flag(work, pull, err) : NULL;

    if (!body || (!title && strcmp(body, pull->body) == 0))
        return body ? 0 : -1;
    if (strcmp(pull->outcome, "opened") != 0)
        pull->outcome = "updated";
    return gh(work->pool, pull, TEXTS("edit", pull->url, "--body-file=-", title), body, err) ? 0
                                                                                             : -1;
}

/* Who has no gh opens pull requests in some other way. A gh that fails is an error. */
static int report_trouble(const struct publication *work, struct error *err)
{
    FOR_EACH (pull, *work->pulls) {
        if (!pull->trouble)
            continue;
        if (strcmp(pull->trouble, NO_GH) != 0)
            return error_set(err, "all is pushed, but %s has no pull request: %s", pull->name,
                             pull->trouble);
        caller_notice(work->caller, "%s is pushed, but " NO_GH, work->ticket->branch);
        break;
    }
    return 0;
}

int pulls_publish(struct caller *caller, const char *sandbox, const struct options *flags,
                  struct pulls *pulls, struct error *err)
{
    AUTO_TICKET struct ticket ticket = TICKET_NONE;
    struct publication work = {caller, caller->pool, &ticket, flags, pulls};

    if (ticket_open(caller->pool, &ticket, sandbox, err) < 0)
        return err->code != ENOENT
                   ? -1
                   : error_of(err, ERROR_NOT_FOUND,
                              "%s is not a ticket: `agentvm-kvm work` begins one", sandbox);
    FOR_EACH (repository, ticket.repositories)
        if (consider(&work, repository, err) < 0)
            return error_wrap(err, "%s", repository->name);
    FOR_EACH (pull, *pulls)
        if (push_and_open(&work, pull, err) < 0)
            return error_wrap(err, "%s", pull->name);
    FOR_EACH (pull, *pulls)
        if (!pull->trouble && update(&work, pull, err) < 0)
            return error_wrap(err, "%s", pull->name);
    if (!pulls->count)
        caller_notice(caller, "no repository has a commit for %s yet", ticket.branch);
    return report_trouble(&work, err);
}
