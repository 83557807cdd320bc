/* The supervisor's end of the link to init, which it does not trust. */
#pragma once

#include "supervisor/guest_clock.h"
#include "supervisor/vsock.h"

struct sandbox;

struct guest {
    struct vsock_listener listener;
    struct link link;
    struct guest_clock clock;
    struct event_timer patience;
    bool awaits_ready; /* on this link */
    bool configured;
    char *git_identity; /* as init last got it, or NULL */
};

/* Waits for init to connect, and configures it then. */
void guest_expect(struct sandbox *sandbox);
/* The machine is about to end, and the supervisor is not. */
void guest_forget(struct sandbox *sandbox);
/* For credentials that have come since. Init takes them before any later command. */
void guest_configure_again(struct sandbox *sandbox);
/* Tells init of the shares that arrive and leave, and of the network's settings. */
void guest_refit(struct sandbox *sandbox);
