/* Reports on a ticket's work, and keeps `destroy` from dropping it. */
#include <dirent.h>
#include <stdio.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/work/work.h"
#include "cli/work/worktree.h"
#include "sdk/sandboxes.h"

int work_describe(json_t *description, struct error *err)
{
    AUTO_TICKET struct ticket ticket = TICKET_NONE;
    json_t *repository;
    size_t i;

    if (ticket_open(&ticket, json_get_text(description, "name"), err) < 0)
        return err->code == ENOENT ? 0 : -1;
    json_object_set(description, "ticket", json_object_get(ticket.record, "ticket"));
    json_array_foreach (ticket.repositories, i, repository)
        json_append_at(description, "repositories", worktree_state(&ticket, repository));
    return 0;
}

static json_t *count_cell(const json_t *state, const char *key)
{
    return json_sprintf("%lld", json_get_number(state, key));
}

static json_t *row_of(const json_t *state)
{
    if (json_get_text(state, "error"))
        return json_pack("[snnnns]", json_get_text(state, "name"), json_get_text(state, "error"));
    return json_pack("[ssooos?]", json_get_text(state, "name"),
                     json_get_text(state, "branch") ?: "(detached)",
                     count_cell(state, "uncommitted"), count_cell(state, "commits"),
                     count_cell(state, "unpushed"), json_get_text(state, "pull-request"));
}

void work_print_repositories(const json_t *description)
{
    json_t *states = json_object_get(description, "repositories"), *state;
    size_t i;

    if (!states)
        return;

    json_t *rows = json_pack("[[ssssss]]", "REPOSITORY", "BRANCH", "UNCOMMITTED", "COMMITS",
                             "UNPUSHED", "PULL REQUEST");
    json_array_foreach (states, i, state)
        json_array_append_new(rows, row_of(state));
    putchar('\n');
    cli_print_table(rows);
}

static bool is_worktree(const struct ticket *ticket, const char *name)
{
    for (size_t i = 0; i < json_array_size(ticket->repositories); i++)
        if (strcmp(json_get_text(json_array_get(ticket->repositories, i), "name"), name) == 0)
            return true;
    return false;
}

static int check_no_stray_file(const struct ticket *ticket, struct error *err)
{
    DIR *listing = opendir(ticket_directory(ticket));
    int result = 0;

    if (!listing)
        return errno == ENOENT ? 0 : error_errno(err, "cannot read %s", ticket_directory(ticket));
    for (const struct dirent *entry; result == 0 && (entry = readdir(listing));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
            !is_worktree(ticket, entry->d_name))
            result = error_set(err, "%s/%s is in no repository: move it, or drop it with --force",
                               ticket_directory(ticket), entry->d_name);
    closedir(listing);
    return result;
}

static int check_nothing_is_lost(const struct ticket *ticket, struct error *err)
{
    json_t *repository;
    size_t i;

    json_array_foreach (ticket->repositories, i, repository) {
        json_auto_t *state = worktree_state(ticket, repository);
        const char *path = json_get_text(state, "path");

        if (json_get_text(state, "error"))
            return error_set(err, "cannot tell whether %s holds work: %s; --force drops it", path,
                             json_get_text(state, "error"));
        if (json_get_number(state, "uncommitted"))
            return error_set(err,
                             "%s has uncommitted work: commit it and run `agentvm-kvm pr`, or "
                             "drop it with --force",
                             path);
        if (json_get_number(state, "unpushed"))
            return error_set(err,
                             "%s has unpushed commits: run `agentvm-kvm pr`, or go on with "
                             "--force",
                             path);
    }
    return check_no_stray_file(ticket, err);
}

int work_destroy(const char *sandbox, bool force, struct error *err)
{
    AUTO_TICKET struct ticket ticket = TICKET_NONE;
    json_t *repository;
    size_t i;

    if (ticket_open(&ticket, sandbox, err) < 0)
        return err->code == ENOENT ? sandboxes_destroy(sandbox, err) : -1;
    /* The first look spares a running agent. The second sees what it wrote until it stopped. */
    if (!force && (check_nothing_is_lost(&ticket, err) < 0 || sandboxes_stop(sandbox, err) < 0 ||
                   check_nothing_is_lost(&ticket, err) < 0))
        return -1;
    if (sandboxes_destroy(sandbox, err) < 0)
        return -1;
    json_array_foreach (ticket.repositories, i, repository)
        if (worktree_remove(&ticket, repository, err) < 0)
            return -1;
    return ticket_remove(&ticket, err);
}
