/*
 * What is remembered of a ticket. It is kept where no guest can see it, and is all that the host
 * believes about where its repositories are and where they push. docs/agents.md lists the fields.
 */
#pragma once

#include "base/error.h"
#include "base/pool.h"

#define TICKET_REPOSITORIES_MAX 16 /* each takes three shares and a mount point */
#define TICKET_TEXT_MAX 200        /* a branch's name is a file's name */

struct repository {
    const char *name, *path;     /* of its worktree */
    const char *source, *common; /* the user's clone, and its git directory */
    const char *own;             /* the worktree's git directory */
    const char *start;           /* the commit at which the ticket began */
    /* Each of these may be NULL. */
    const char *remote, *url; /* one line for each that it pushes to */
    const char *base;         /* the remote's branch that a pull request is for */
    const char *made_at;      /* where the branch was, if the ticket made it */
    const char *pushed, *pull_request;
};

struct ticket {
    struct pool *pool;
    const char *name; /* its sandbox's too */
    int dir;          /* locked */

    uint64_t format;
    const char *text, *branch, *directory, *agent;
    struct LIST_OF(struct repository) repositories;
};
#define TICKET_NONE ((struct ticket){.dir = -1})

/* Opens the ticket with that text, or begins one with no repository, for ticket_save to store. */
int ticket_begin(struct pool *pool, struct ticket *ticket, const char *text, struct error *err);
/* Fails with the code ENOENT if that sandbox is no ticket's. */
int ticket_open(struct pool *pool, struct ticket *ticket, const char *name, struct error *err);
void ticket_close(struct ticket *ticket);
#define AUTO_TICKET __attribute__((cleanup(ticket_close)))

int ticket_save(const struct ticket *ticket, struct error *err);
/* Removes the record and the ticket's directory, with all that is in it. */
int ticket_remove(const struct ticket *ticket, struct error *err);
