/* The real file server, confined, between a FUSE client and the supervisor's real code. */
#pragma once

#include <pthread.h>

#include "supervisor/shares.h"
#include "supervisor/shares_private.h"
#include "tests/driver/fuse.h"

struct served {
    struct client client;
    struct shares *shares;
    pid_t pid;
    int channel;
    pthread_t supervisor;
};

extern const char *served_sandbox; /* the directory that gets the store of review mode */

/* Keeps `spec`. `flags` are for FUSE_INIT. */
void served_start(struct served *served, const struct spec *spec, uint64_t flags);
void served_start_with_history(struct served *served, const struct spec *spec, uint64_t flags);
/* Gives the server's exit status. */
int served_stop(struct served *served);
