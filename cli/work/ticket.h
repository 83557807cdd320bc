/*
 * What is remembered of a ticket. It is kept where no guest can see it, and is all that the host
 * believes about where its repositories are and where they push. docs/agents.md lists the fields.
 */
#pragma once

#include "base/error.h"
#include "proto/json.h"

#define TICKET_REPOSITORIES_MAX 16 /* each takes three shares and three shadows */
#define TICKET_TEXT_MAX 200        /* a branch's name is a file's name */

struct ticket {
    char *name; /* its sandbox's too */
    int dir;    /* locked */
    json_t *record, *repositories;
};
#define TICKET_NONE ((struct ticket){.dir = -1})

/* Opens the ticket with that text, or begins one with no repository, for ticket_save to store. */
int ticket_begin(struct ticket *ticket, const char *text, struct error *err);
/* Fails with the code ENOENT if that sandbox is no ticket's. */
int ticket_open(struct ticket *ticket, const char *name, struct error *err);
void ticket_close(struct ticket *ticket);
#define AUTO_TICKET __attribute__((cleanup(ticket_close)))

int ticket_save(const struct ticket *ticket, struct error *err);
/* Removes the record and the ticket's directory, with all that is in it. */
int ticket_remove(const struct ticket *ticket, struct error *err);

static inline const char *ticket_branch(const struct ticket *ticket)
{
    return json_get_text(ticket->record, "branch");
}

static inline const char *ticket_directory(const struct ticket *ticket)
{
    return json_get_text(ticket->record, "directory");
}
