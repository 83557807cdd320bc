/*
 * `pr`: pushes a ticket's branches, and opens or updates their pull requests. gh is told the
 * repository by its URL, and never looks into one. Texts reach it as values and on its input.
 */
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/program.h"
#include "cli/work/git.h"
#include "cli/work/worktree.h"

/* What lies between these is ours to write again. The rest of a description is the user's. */
#define SECTION_START "<!-- agentvm-kvm -->"
#define SECTION_END "<!-- /agentvm-kvm -->"
#define SUBJECT "%<(100,trunc)%s"
#define LISTED_COMMITS_MAX 50

struct pull {
    json_t *repository;
    char *url;  /* NULL until there is one */
    char *body; /* as the forge has it */
    const char *outcome;
};

struct pulls {
    const struct ticket *ticket;
    const json_t *flags;
    struct pull items[TICKET_REPOSITORIES_MAX];
    size_t count;
};

static void free_pulls(struct pulls *pulls)
{
    for (size_t i = 0; i < pulls->count; i++) {
        free(pulls->items[i].url);
        free(pulls->items[i].body);
    }
}

static char *gh(const char *const *argv, const char *input, struct error *err)
{
    char *output = program_output(argv, input, err);

    if (!output && err->code == ENOENT)
        error_set(err, "pull requests need GitHub's gh: install it, and run `gh auth login`");
    else if (!output)
        error_wrap(err, "gh pr %s", argv[2]);
    return output;
}

static char *repo_flag(const json_t *repository)
{
    const char *urls = json_get_text(repository, "url");

    return must_format("--repo=%.*s", (int)strcspn(urls, "\n"), urls);
}

/* The guest can edit remotes, and would have us push with the user's rights wherever it liked. */
static int check_remote(json_t *repository, bool force, struct error *err)
{
    json_auto_t *now = json_deep_copy(repository);

    json_object_del(now, "url");
    if (worktree_read_remote(now, err) < 0)
        return -1;
    if (!json_get_text(now, "url"))
        return error_set(err, "it has no remote to push to: add one with `git remote add`");
    if (!force && !json_equal(json_object_get(now, "url"), json_object_get(repository, "url")))
        return error_set(err,
                         "it now pushes to %s, and did not when the ticket began: if that is "
                         "your own doing, go on with --force",
                         json_get_text(now, "url"));
    return json_object_update(repository, now);
}

/* One from a stranger's fork can have the same branch name. */
static int find_open(struct pull *pull, const char *branch, struct error *err)
{
    AUTO_FREE char *repo = repo_flag(pull->repository), *head = must_format("--head=%s", branch);
    AUTO_FREE char *text = gh(
        WORDS("gh", "pr", "list", repo, head, "--state=open", "--json=url,body,isCrossRepository"),
        NULL, err);
    json_auto_t *list = text ? json_loads(text, 0, NULL) : NULL;
    json_t *item;
    size_t i;

    if (!json_is_array(list))
        return text ? error_set(err, "gh pr list printed no list") : -1;
    json_array_foreach (list, i, item) {
        if (!pull->url && json_get_text(item, "url") && !json_get_flag(item, "isCrossRepository")) {
            pull->url = must_format("%s", json_get_text(item, "url"));
            pull->body = must_format("%s", json_get_text(item, "body") ?: "");
        }
    }
    return 0;
}

/* Whatever can go wrong with nothing pushed, goes wrong here. */
static int consider(struct pulls *pulls, json_t *repository, struct error *err)
{
    json_auto_t *state = worktree_state(pulls->ticket, repository);
    const char *branch = ticket_branch(pulls->ticket);

    if (json_get_text(state, "error"))
        return error_set(err, "%s", json_get_text(state, "error"));
    if (strcmp(json_get_text(state, "branch") ?: "", branch) != 0)
        return error_set(err, "its worktree has left the branch %s: switch back to it", branch);
    if (json_get_number(state, "uncommitted") && !json_get_flag(pulls->flags, "quiet"))
        log_line("%s has uncommitted work, which is left out", json_get_text(state, "name"));
    if (!json_get_number(state, "commits"))
        return 0;

    struct pull *pull = &pulls->items[pulls->count++];
    pull->repository = repository;
    if (check_remote(repository, json_get_flag(pulls->flags, "force"), err) < 0)
        return -1;
    return find_open(pull, branch, err);
}

/* A branch that was rewritten replaces what we pushed last, and nothing that others have added. */
static int push(json_t *repository, const char *branch, struct error *err)
{
    const char *pushed = json_get_text(repository, "pushed");
    AUTO_FREE char *ref = must_format("refs/heads/%s", branch);
    AUTO_FREE char *tip = git_in_repository(repository, WORDS("rev-parse", "--verify", ref), err);

    if (!tip)
        return -1;

    bool rewritten =
        pushed && git_done(git_in_repository(
                      repository, WORDS("merge-base", "--is-ancestor", pushed, tip), err)) < 0;
    AUTO_FREE char *lease = rewritten ? must_format("--force-with-lease=%s:%s", ref, pushed) : NULL;
    AUTO_FREE char *refspec = must_format("%s:%s", tip, ref);
    if (git_done(git_in_repository(repository,
                                   WORDS("push", "--quiet", "--no-follow-tags",
                                         "--recurse-submodules=no", lease ?: "--no-force", "--",
                                         json_get_text(repository, "remote"), refspec),
                                   err)) < 0)
        return error_wrap(err, "cannot push");
    return json_object_set_new(repository, "pushed", json_string(tip));
}

static void print_section(FILE *out, const struct pulls *pulls, const struct pull *pull, char *log)
{
    unsigned listed = 0;

    fputs(SECTION_START "\n", out);
    for (char *subject; listed++ < LISTED_COMMITS_MAX && (subject = strsep(&log, "\n"));)
        fprintf(out, "- %s\n", text_trim(subject));
    fputs(log ? "- and more\n" : "", out);
    for (const struct pull *other = pulls->items; other < pulls->items + pulls->count; other++)
        if (other != pull && other->url)
            fprintf(out, "\nGoes with %s: %s\n", json_get_text(other->repository, "name"),
                    other->url);
    fputs(SECTION_END, out);
}

/* The description that it has, with our section as it should now be. */
static char *compose_body(const struct pulls *pulls, const struct pull *pull, struct error *err)
{
    AUTO_FREE char *log = worktree_log(pulls->ticket, pull->repository, SUBJECT, err);
    const char *old = pull->body ?: "", *start = strstr(old, SECTION_START);
    const char *after = NULL;
    char *body;
    size_t size;

    if (!log)
        return NULL;
    /* The last, since a commit's subject can hold one too. */
    for (const char *at = start; at && (at = strstr(at, SECTION_END));)
        after = at += strlen(SECTION_END);

    FILE *out = open_memstream(&body, &size);
    if (after)
        fprintf(out, "%.*s", (int)(start - old), old);
    else
        fprintf(out, "%s%s", old, *old ? "\n\n" : "");
    print_section(out, pulls, pull, log);
    fputs(after ?: "", out);
    fclose(out);
    return body;
}

static char *title_flag(const struct pulls *pulls, const struct pull *pull, struct error *err)
{
    if (json_get_text(pulls->flags, "title"))
        return must_format("--title=%s", json_get_text(pulls->flags, "title"));

    AUTO_FREE char *log = worktree_log(pulls->ticket, pull->repository, SUBJECT, err);
    char *rest = log;
    return log ? must_format("--title=%s: %s", json_get_text(pulls->ticket->record, "ticket"),
                             text_trim(strsep(&rest, "\n")))
               : NULL;
}

static int create(const struct pulls *pulls, struct pull *pull, struct error *err)
{
    const char *base_branch = json_get_text(pull->repository, "base");
    AUTO_FREE char *repo = repo_flag(pull->repository);
    AUTO_FREE char *head = must_format("--head=%s", ticket_branch(pulls->ticket));
    AUTO_FREE char *base = base_branch ? must_format("--base=%s", base_branch) : NULL;
    AUTO_FREE char *title = title_flag(pulls, pull, err);
    const char *draft = json_get_flag(pulls->flags, "draft") ? "--draft" : "--draft=false";

    if (!title || !(pull->body = compose_body(pulls, pull, err)))
        return -1;

    AUTO_FREE char *printed =
        gh(WORDS("gh", "pr", "create", repo, head, title, draft, "--body-file=-", base), pull->body,
           err);
    if (!printed)
        return -1;

    const char *text = text_trim(printed), *last_line = strrchr(text, '\n');
    pull->url = must_format("%s", last_line ? last_line + 1 : text);
    pull->outcome = "opened";
    return 0;
}

static int push_and_open(struct pulls *pulls, struct pull *pull, struct error *err)
{
    json_auto_t *earlier = json_incref(json_object_get(pull->repository, "pushed"));

    if (push(pull->repository, ticket_branch(pulls->ticket), err) < 0 ||
        ticket_save(pulls->ticket, err) < 0)
        return -1;
    if (!json_equal(earlier, json_object_get(pull->repository, "pushed")))
        pull->outcome = "updated";
    if (!pull->url && create(pulls, pull, err) < 0)
        return -1;
    json_object_set_new(pull->repository, "pull-request", json_from_bytes(pull->url));
    return ticket_save(pulls->ticket, err);
}

/* Only now does each have a URL for the others to link to. */
static int update(struct pulls *pulls, struct pull *pull, struct error *err)
{
    AUTO_FREE char *body = compose_body(pulls, pull, err);
    AUTO_FREE char *title =
        json_get_text(pulls->flags, "title") ? title_flag(pulls, pull, err) : NULL;
    AUTO_FREE char *repo = repo_flag(pull->repository);

    if (!body || (!title && strcmp(body, pull->body) == 0))
        return body ? 0 : -1;

    AUTO_FREE char *printed =
        gh(WORDS("gh", "pr", "edit", pull->url, repo, "--body-file=-", title), body, err);
    pull->outcome = pull->outcome ?: "updated";
    return printed ? 0 : -1;
}

static int for_each(struct pulls *pulls,
                    int (*step)(struct pulls *pulls, struct pull *pull, struct error *err),
                    struct error *err)
{
    for (struct pull *pull = pulls->items; pull < pulls->items + pulls->count; pull++)
        if (step(pulls, pull, err) < 0)
            return error_wrap(err, "%s", json_get_text(pull->repository, "name"));
    return 0;
}

static int report(const struct pulls *pulls)
{
    bool as_json = json_get_flag(pulls->flags, "json");
    json_t *rows = json_array();

    for (const struct pull *pull = pulls->items; pull < pulls->items + pulls->count; pull++) {
        const char *name = json_get_text(pull->repository, "name");
        const char *url = json_get_text(pull->repository, "pull-request");
        const char *outcome = pull->outcome ?: "unchanged";

        json_array_append_new(
            rows, as_json ? json_pack("{ssssss}", "name", name, "outcome", outcome, "url", url)
                          : json_pack("[sss]", name, outcome, url));
    }
    if (!pulls->count && !json_get_flag(pulls->flags, "quiet"))
        log_line("no repository has a commit for %s yet", ticket_branch(pulls->ticket));
    return as_json ? cli_print_json(rows) : cli_print_table(rows);
}

int cli_pr(const struct invocation *invocation, struct error *err)
{
    AUTO_FREE char *name = cli_sandbox_name(invocation, *invocation->operands, err);
    AUTO_TICKET struct ticket ticket = TICKET_NONE;
    __attribute__((cleanup(free_pulls))) struct pulls pulls = {.ticket = &ticket,
                                                               .flags = invocation->options};
    json_t *repository;
    size_t i;

    if (!name)
        return -1;
    if (ticket_open(&ticket, name, err) < 0)
        return err->code != ENOENT
                   ? -1
                   : error_set(err, "%s is not a ticket: `agentvm-kvm work` begins one", name);
    if (chdir("/") < 0) /* gh runs git where it stands */
        return error_errno(err, "cannot enter /");
    json_array_foreach (ticket.repositories, i, repository)
        if (consider(&pulls, repository, err) < 0)
            return error_wrap(err, "%s", json_get_text(repository, "name"));
    if (for_each(&pulls, push_and_open, err) < 0 || for_each(&pulls, update, err) < 0)
        return -1;
    return report(&pulls);
}
