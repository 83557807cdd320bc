/* A command in a running sandbox, as its client holds it. Closing it ends the command, or detaches.
 */
#pragma once

#include "core/caller.h"
#include "wire/connection.h"

struct execution {
    struct connection connection;
    int streams[3]; /* sockets: write the first and close it, and read the others to their end */
    struct pool latest; /* of a notice, since there may be any number of them */
};
#define EXECUTION_CLOSED ((struct execution){CONNECTION_CLOSED, {-1, -1, -1}, {0}})

/* `kind` is REQUEST_EXEC or REQUEST_ATTACH. A sandbox that is suspended is woken. */
int execution_start(struct caller *caller, struct execution *execution, const char *sandbox,
                    enum request_kind kind, const struct command *command, struct error *err);
/* The same for a caller that has the three `streams` already. */
int execution_start_on(struct caller *caller, struct connection *connection, const char *sandbox,
                       const struct request *request, const struct fd_list *streams,
                       struct error *err);
void execution_close(struct execution *execution);
#define AUTO_EXECUTION __attribute__((cleanup(execution_close)))

/* A signal, a kill or a new size. A failure shows in the outcome. */
void execution_tell(struct execution *execution, struct follow_up follow_up);

/*
 * Waits for a notice, or else for the outcome, which comes only as the output is read. Where its
 * status is ours and not the command's, the reply's error or `timed_out` says why. The outcome
 * is in `pool`, and a notice lasts only until the next call.
 */
const struct reply *execution_next(struct execution *execution, struct pool *pool);
/* The outcome alone. After `timeout_ms`, unless that is negative, it fails with EAGAIN.
 */
const struct reply *execution_wait(struct execution *execution, int timeout_ms, struct pool *pool,
                                   struct error *err);
/* Fails if the outcome is not the command's own, nor that it could not be started. */
int execution_check(const struct reply *outcome, struct error *err);

/* `argv`, as the options of a command say. */
struct command command_of(const struct options *options, struct texts argv);
