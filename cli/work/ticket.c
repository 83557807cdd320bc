#include "cli/work/ticket.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/paths.h"
#include "cli/work/git.h"
#include "sdk/launch.h"

#define FORMAT 1
#define FILE_NAME "ticket.json"
#define FILE_MAX MIB

static char *own_path(enum paths_kind kind, const char *name, struct error *err)
{
    AUTO_FREE char *relative = must_format("%s/%s", kind == PATHS_STATE ? "tickets" : "work", name);

    return paths_user(kind, relative, err);
}

/* Whoever had the lock before may have removed the directory. */
static int lock_directory(struct ticket *ticket, bool makes, struct error *err)
{
    AUTO_FREE char *path = own_path(PATHS_STATE, ticket->name, err);

    if (!path)
        return -1;
    for (struct stat dir = {0}; !dir.st_nlink;) {
        fd_close(&ticket->dir);
        ticket->dir =
            makes ? file_open_dir(path, err) : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (ticket->dir < 0 && makes)
            return -1;
        if (ticket->dir < 0 || flock(ticket->dir, LOCK_EX) < 0 || fstat(ticket->dir, &dir) < 0)
            return error_errno(err, "cannot open %s", path);
    }
    return 0;
}

static bool is_whole(json_t *record)
{
    json_t *repositories, *repository;
    const char *text;
    int format;
    size_t i;

    if (json_unpack(record, "{si ss ss ss so}", "format", &format, "ticket", &text, "branch", &text,
                    "directory", &text, "repositories", &repositories) < 0)
        return false;
    json_array_foreach (repositories, i, repository)
        if (json_unpack(repository, "{ss ss ss ss ss ss}", "name", &text, "source", &text, "common",
                        &text, "own", &text, "path", &text, "start", &text) < 0)
            return false;
    return format == FORMAT && json_is_array(repositories) && i <= TICKET_REPOSITORIES_MAX;
}

static int load(struct ticket *ticket, struct error *err)
{
    AUTO_FREE char *text = file_read(ticket->dir, FILE_NAME, FILE_MAX, NULL, err);

    if (!text)
        return -1;
    ticket->record = json_loads(text, 0, NULL);
    ticket->repositories = json_object_get(ticket->record, "repositories");
    if (is_whole(ticket->record))
        return 0;

    AUTO_FREE char *path = own_path(PATHS_STATE, ticket->name, err);
    return error_set(err, "%s/" FILE_NAME " is damaged, or from another version: remove it", path);
}

int ticket_open(struct ticket *ticket, const char *name, struct error *err)
{
    ticket->name = must_format("%s", name);
    return lock_directory(ticket, false, err) < 0 ? -1 : load(ticket, err);
}

/* Words stay, and what is between them becomes a hyphen, unless it is one of "./" alone. */
static char *branch_for(const char *text, struct error *err)
{
    AUTO_FREE char *branch = must_alloc(strlen(text) + 1);
    const char *gap = NULL;
    char *end = branch;

    for (const char *at = text; *at; at++) {
        if (isascii(*at) && !isalnum(*at) && *at != '_') {
            gap = gap ?: at;
            continue;
        }
        if (gap && end > branch)
            *end++ = (char)(at == gap + 1 && strchr("./", *gap) ? *gap : '-');
        *end++ = *at;
        gap = NULL;
    }

    char *checked = git_in_directory("/", WORDS("check-ref-format", "--branch", branch), err);
    if (!checked && strstr(err->text, "valid branch"))
        error_set(err, "no branch can be named for '%s': choose another name for the ticket", text);
    return checked;
}

static int begin_record(struct ticket *ticket, const char *text, const char *branch,
                        struct error *err)
{
    AUTO_CLOSE int sandbox = record_open_dir(ticket->name, err);
    AUTO_FREE char *path = own_path(PATHS_DATA, ticket->name, err);

    if (sandbox >= 0)
        return error_set(err,
                         "there is already a sandbox named %s: destroy it, or choose another "
                         "name for the ticket",
                         ticket->name);
    if (!path)
        return -1;

    AUTO_CLOSE int work = paths_open_user(PATHS_DATA, "work", err);
    if (work < 0)
        return -1;
    /* What is in an old one is not ours to remove, should this ticket be undone. */
    unlinkat(work, ticket->name, AT_REMOVEDIR);
    if (mkdirat(work, ticket->name, 0755) < 0)
        return error_errno(err, "cannot make %s", path);

    AUTO_FREE char *directory = realpath(path, NULL);
    ticket->record = json_pack("{si ss ss ss s[]}", "format", FORMAT, "ticket", text, "branch",
                               branch, "directory", directory, "repositories");
    ticket->repositories = json_object_get(ticket->record, "repositories");
    return ticket->record ? 0 : error_set(err, "%s is not valid UTF-8", path);
}

int ticket_begin(struct ticket *ticket, const char *text, struct error *err)
{
    json_auto_t *as_json = json_string(text);

    if (!as_json || strlen(text) > TICKET_TEXT_MAX)
        return error_set(err, "a ticket's name is UTF-8 of at most %d bytes", TICKET_TEXT_MAX);

    AUTO_FREE char *branch = branch_for(text, err);
    if (!branch)
        return -1;
    ticket->name =
        record_check_name(branch, err) == 0 ? must_format("%s", branch) : launch_name_for(branch);
    if (lock_directory(ticket, true, err) < 0)
        return -1;
    if (load(ticket, err) == 0)
        return 0;
    if (err->code != ENOENT)
        return -1;
    if (begin_record(ticket, text, branch, err) == 0)
        return 0;
    ticket_remove(ticket, &(struct error){0});
    return -1;
}

void ticket_close(struct ticket *ticket)
{
    free(ticket->name);
    fd_close(&ticket->dir);
    json_decref(ticket->record);
    *ticket = TICKET_NONE;
}

int ticket_save(const struct ticket *ticket, struct error *err)
{
    AUTO_FREE char *text = json_dumps(ticket->record, JSON_INDENT(2));

    return file_replace(ticket->dir, FILE_NAME, text, strlen(text), err);
}

int ticket_remove(const struct ticket *ticket, struct error *err)
{
    AUTO_FREE char *path = own_path(PATHS_STATE, ticket->name, err);

    if (!path || (ticket->record && file_remove_tree(ticket_directory(ticket), err) < 0))
        return -1;
    return file_remove_tree(path, err);
}
