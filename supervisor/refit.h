/*
 * A change of mounts, secrets or host ports while the guest runs. The new settings are in force at
 * once. Then the file server learns of new shares, init mounts and unmounts, and the server drops
 * the old shares. A silent init delays that last step, but cannot prevent it.
 */
#pragma once

#include "proto/link.h"
#include "supervisor/control.h"

struct refit {
    enum {
        REFIT_NONE,
        REFIT_SERVER_ADDS,
        REFIT_GUEST_MOUNTS,
        REFIT_SERVER_DROPS,
    } step;
    struct client *client; /* NULL once it has gone */
    struct client_session session;
    struct event_timer patience;
    struct error failure; /* its text is empty if there is none */
};

/* Serves REQUEST_EXTEND, whether or not it needs all that. */
request_handler refit_extend;
/* The file server has asked something. */
void refit_hear_server(struct sandbox *sandbox);
/* Init's answer to LINK_REFIT. */
void refit_hear_guest(struct sandbox *sandbox, const struct link_frame *frame);
