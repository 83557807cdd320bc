#include "cli/work/worktree.h"

#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/work/git.h"
#include "sdk/sandboxes.h"

/* Takes `text`, which may be NULL after a failure. */
static int set_text(json_t *object, const char *key, char *text, struct error *err)
{
    AUTO_FREE char *held = text;

    if (held && json_object_set_new(object, key, json_string(held)) < 0)
        return error_set(err, "'%s' is not valid UTF-8", held);
    return held ? 0 : -1;
}

static bool has(const json_t *repositories, const char *key, const char *value)
{
    for (size_t i = 0; i < json_array_size(repositories); i++)
        if (strcmp(json_get_text(json_array_get(repositories, i), key), value) == 0)
            return true;
    return false;
}

static int locate(json_t *repository, const char *given, struct error *err)
{
    if (set_text(repository, "common",
                 git_in_directory(
                     given, WORDS("rev-parse", "--path-format=absolute", "--git-common-dir"), err),
                 err) < 0)
        return error_wrap(err, "%s is not a git repository; name a clone on this host", given);

    AUTO_FREE char *common = must_format("%s", json_get_text(repository, "common"));
    bool is_dot_git = strcmp(strrchr(common, '/'), "/.git") == 0;
    return set_text(repository, "source", must_format("%s", is_dot_git ? dirname(common) : common),
                    err);
}

/* The guest may have put anything in the ticket's directory, so the name is one that is free. */
static void choose_place(const struct ticket *ticket, json_t *repository)
{
    const char *stem = strrchr(json_get_text(repository, "source"), '/') + 1;
    const char *suffix = strrchr(stem, '.');
    int length = suffix && suffix > stem && !strcmp(suffix, ".git") ? (int)(suffix - stem)
                                                                    : (int)strlen(stem);

    for (int number = 1;; number++) {
        AUTO_FREE char *name = number == 1 ? must_format("%.*s", length, stem)
                                           : must_format("%.*s-%d", length, stem, number);
        AUTO_FREE char *path = must_format("%s/%s", ticket_directory(ticket), name);
        struct stat file;

        if (has(ticket->repositories, "name", name) || lstat(path, &file) == 0)
            continue;
        json_object_update_new(repository, json_pack("{ssss}", "name", name, "path", path));
        return;
    }
}

int worktree_read_remote(json_t *repository, struct error *err)
{
    AUTO_FREE char *remotes = git_in_repository(repository, WORDS("remote"), err);
    const char *remote = NULL;

    for (char *rest = remotes, *name; (name = strsep(&rest, "\n"));)
        if (*name && (!remote || strcmp(name, "origin") == 0))
            remote = name;
    if (!remote)
        return remotes ? 0 : -1;
    if (set_text(repository, "remote", must_format("%s", remote), err) < 0)
        return -1;
    return set_text(repository, "url",
                    git_in_repository(repository,
                                      WORDS("remote", "get-url", "--push", "--all", "--", remote),
                                      err),
                    err);
}

static char *find_commit(const char *directory, const char *name, struct error *err)
{
    AUTO_FREE char *commit = must_format("%s^{commit}", name);

    return git_in_directory(directory, WORDS("rev-parse", "--verify", "--end-of-options", commit),
                            err);
}

/* A pull request can be based only on a branch that the remote has. */
static void note_base_branch(json_t *repository, const char *given, const char *base)
{
    struct error none;
    AUTO_FREE char *full = git_in_directory(
        given, WORDS("rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", base),
        &none);
    AUTO_FREE char *prefix =
        must_format("refs/remotes/%s/", json_get_text(repository, "remote") ?: "");

    if (full && strncmp(full, "refs/heads/", strlen("refs/heads/")) == 0) {
        AUTO_FREE char *local = full;

        full = must_format("%s%s", prefix, local + strlen("refs/heads/"));
    }
    if (full && strncmp(full, prefix, strlen(prefix)) == 0 &&
        git_done(find_commit(given, full, &none)) == 0)
        json_object_set_new(repository, "base", json_string(full + strlen(prefix)));
}

static int check_branch_is_free(const json_t *repository, const char *branch, struct error *err)
{
    AUTO_FREE char *list =
        git_in_repository(repository, WORDS("worktree", "list", "--porcelain"), err);
    AUTO_FREE char *wanted = must_format("branch refs/heads/%s", branch);
    const char *place = "";

    for (char *rest = list, *line; (line = strsep(&rest, "\n"));) {
        if (strncmp(line, "worktree ", strlen("worktree ")) == 0)
            place = line + strlen("worktree ");
        if (strcmp(line, wanted) == 0)
            return error_set(err,
                             "the branch %s is checked out in %s: switch to another there, or "
                             "choose another name for the ticket",
                             branch, place);
    }
    return list ? 0 : -1;
}

/* A branch that exists is taken up, be it only on the remote. */
static int make_branch(json_t *repository, const char *branch, struct error *err)
{
    const char *source = json_get_text(repository, "source");
    AUTO_FREE char *local = must_format("refs/heads/%s", branch);
    AUTO_FREE char *remote =
        must_format("refs/remotes/%s/%s", json_get_text(repository, "remote") ?: "", branch);
    AUTO_FREE char *pushed = find_commit(source, remote, err);

    json_object_set_new(repository, "pushed", json_string(pushed));
    if (git_done(find_commit(source, local, err)) == 0)
        return 0;

    const char *start = pushed ?: json_get_text(repository, "start");
    json_object_set_new(repository, "made-at", json_string(start));
    return git_done(
        git_in_repository(repository, WORDS("branch", "--no-track", branch, start), err));
}

/* Locked, or git in the guest, where the worktree has another path, would prune it. */
static int check_out(json_t *repository, const char *branch, struct error *err)
{
    const char *path = json_get_text(repository, "path");

    if (make_branch(repository, branch, err) < 0 ||
        git_done(git_in_repository(
            repository, WORDS("worktree", "add", "--quiet", "--lock", path, branch), err)) < 0)
        return -1;
    return set_text(repository, "own",
                    git_in_directory(path, WORDS("rev-parse", "--absolute-git-dir"), err), err);
}

int worktree_add(struct ticket *ticket, const char *given, const char *base, struct error *err)
{
    json_auto_t *repository = json_object();
    const char *branch = ticket_branch(ticket);

    if (locate(repository, given, err) < 0)
        return -1;
    if (has(ticket->repositories, "common", json_get_text(repository, "common")))
        return 0;
    if (sandboxes_is_running(ticket->name))
        return error_set(err, "a running ticket cannot take %s in: `agentvm-kvm stop %s` first",
                         given, ticket->name);
    if (json_array_size(ticket->repositories) == TICKET_REPOSITORIES_MAX)
        return error_set(err, "a ticket can have at most %d repositories", TICKET_REPOSITORIES_MAX);
    if (set_text(repository, "start", find_commit(given, base ?: "HEAD", err), err) < 0)
        return base ? error_set(err, "%s has no commit '%s': fetch it, or give another --base",
                                given, base)
                    : error_set(err, "%s has no commit to start from: make one first", given);
    if (check_branch_is_free(repository, branch, err) < 0 ||
        worktree_read_remote(repository, err) < 0)
        return error_wrap(err, "%s", given);
    note_base_branch(repository, given, base ?: "HEAD");
    choose_place(ticket, repository);
    if (check_out(repository, branch, err) < 0) {
        worktree_remove(ticket, repository, &(struct error){0});
        return error_wrap(err, "%s", given);
    }
    return json_array_append(ticket->repositories, repository);
}

/* Not `git worktree remove`, which goes by pointers that the guest can write. */
int worktree_remove(const struct ticket *ticket, const json_t *repository, struct error *err)
{
    const char *own = json_get_text(repository, "own");
    const char *made_at = json_get_text(repository, "made-at");
    AUTO_FREE char *branch = must_format("refs/heads/%s", ticket_branch(ticket));
    AUTO_FREE char *all = must_format("%s/worktrees", json_get_text(repository, "common"));

    if (file_remove_tree(json_get_text(repository, "path"), err) < 0 ||
        (own && file_remove_tree(own, err) < 0))
        return -1;
    rmdir(all);
    if (made_at && check_branch_is_free(repository, ticket_branch(ticket), err) == 0)
        git_done(git_in_repository(repository,
                                   WORDS("update-ref", "--no-deref", "-d", branch, made_at), err));
    return 0;
}

static void add_share(json_t *options, const char *path, bool read_only)
{
    json_append_at(options, "mount",
                   json_pack("{sssssb}", "host", path, "guest", path, "read-only", read_only));
}

/* Each is at its path on the host, to which the worktree's .git points. */
void worktree_add_shares(json_t *options, const json_t *repository)
{
    AUTO_FREE char *all = must_format("%s/worktrees", json_get_text(repository, "common"));

    add_share(options, json_get_text(repository, "common"), false);
    add_share(options, all, true);
    add_share(options, json_get_text(repository, "own"), false);
}

char *worktree_log(const struct ticket *ticket, const json_t *repository, const char *format,
                   struct error *err)
{
    AUTO_FREE char *branch = must_format("refs/heads/%s", ticket_branch(ticket));
    AUTO_FREE char *its_copies = must_format("--exclude=*/%s", ticket_branch(ticket));
    AUTO_FREE char *pretty = must_format("--format=%s", format);

    return git_in_repository(
        repository,
        WORDS("log", "--reverse", "--no-show-signature", "--no-notes", pretty, "--ignore-missing",
              branch, "--not", json_get_text(repository, "start"), its_copies, "--remotes", "--"),
        err);
}

/* Takes `text`, which may be NULL after a failure. */
static int set_count(json_t *state, const char *key, char *text)
{
    json_int_t lines = text && *text;

    for (const char *at = text; at && (at = strchr(at, '\n')); at++)
        lines++;
    json_object_set_new(state, key, json_integer(lines));
    return git_done(text);
}

static char *list_unpushed(const struct ticket *ticket, const json_t *repository, struct error *err)
{
    AUTO_FREE char *branch = must_format("refs/heads/%s", ticket_branch(ticket));
    const char *start = json_get_text(repository, "start");

    return git_in_worktree(repository,
                           WORDS("rev-list", "--ignore-missing", "HEAD", branch, "--not", start,
                                 json_get_text(repository, "pushed") ?: start, "--remotes", "--"),
                           err);
}

static int examine(json_t *state, const struct ticket *ticket, const json_t *repository,
                   struct error *err)
{
    const char *path = json_get_text(repository, "path");
    struct stat file;

    if (lstat(path, &file) < 0 || !S_ISDIR(file.st_mode))
        return error_set(err, "its worktree is gone");

    AUTO_FREE char *branch = git_in_worktree(repository, WORDS("branch", "--show-current"), err);
    if (!branch)
        return -1;
    json_object_set_new(state, "branch", *branch ? json_from_bytes(branch) : json_null());
    if (set_count(state, "uncommitted",
                  git_in_worktree(repository,
                                  WORDS("status", "--porcelain", "--untracked-files=normal",
                                        "--ignore-submodules=none"),
                                  err)) < 0 ||
        set_count(state, "commits", worktree_log(ticket, repository, "%H", err)) < 0)
        return -1;
    return set_count(state, "unpushed", list_unpushed(ticket, repository, err));
}

json_t *worktree_state(const struct ticket *ticket, const json_t *repository)
{
    json_t *state = json_pack("{sO sO sn sO?}", "name", json_object_get(repository, "name"), "path",
                              json_object_get(repository, "path"), "branch", "pull-request",
                              json_object_get(repository, "pull-request"));
    json_auto_t *found = json_object();
    struct error err;

    if (examine(found, ticket, repository, &err) < 0)
        json_object_set_new(state, "error", json_from_bytes(err.text));
    else
        json_object_update(state, found);
    return state;
}
