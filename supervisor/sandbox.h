/* The one sandbox that a supervisor runs, from its boot to its end, and all of its state. */
#pragma once

#include "image/store.h"
#include "supervisor/announce.h"
#include "supervisor/guest.h"
#include "supervisor/idle.h"
#include "supervisor/jobs.h"
#include "supervisor/log.h"
#include "supervisor/network.h"
#include "supervisor/refit.h"
#include "supervisor/saving.h"
#include "supervisor/shares_private.h"
#include "supervisor/spare.h"
#include "supervisor/startup.h"

struct sandbox {
    struct pool pool; /* of what lasts as long as the process */
    const char *name; /* NULL until it is launched */
    bool kept;
    bool is_inspected;   /* it has booted only for init's tools */
    bool is_stored;      /* a start that fails before this leaves nothing behind */
    int dir, lock;       /* its own state directory */
    struct stat program; /* this one's file, at the launch */

    /* Each change makes these anew, so nothing keeps a pointer into them. */
    struct pool settings;
    const struct record *record;
    const struct spec *spec;
    const struct spec *first_spec; /* for the options that cannot change while it runs */

    enum sandbox_state state;
    const char *pause_reason; /* NULL unless it paused itself */
    bool is_resumed;          /* its guest goes on from saved memory */
    bool is_unsynced;         /* a stop ran out of time */
    struct event_timer stop_patience;
    struct error stop_reason;
    time_t started;
    struct phases phases;

    struct image image;
    struct shares *shares;
    struct event_watch file_server;
    struct network *network; /* NULL in a spare */
    struct machine *machine;
    struct machine_events machine_events;
    struct vsock vsock;
    struct log log;

    struct event_watch signals;
    struct control control;
    struct subscribers subscribers;
    struct guest guest;
    struct commands commands;
    struct job_table jobs;
    struct startup startup;
    struct saving saving;
    struct refit refit;
    struct idle idle;
    struct spare spare;
};

/* Boots the guest, or resumes it if it was suspended, on `disk`, which stays the caller's. */
int sandbox_boot(struct sandbox *sandbox, int disk, struct error *err);
/* Tells those who wait if the processor is emulated, and they have not asked for that. */
void sandbox_mention_emulation(struct sandbox *sandbox);
/* Init has taken the configuration. */
void sandbox_configured(struct sandbox *sandbox);
/* A start or a save is over. */
void sandbox_run(struct sandbox *sandbox);
/* Ends the machine, whose memory is stored. */
void sandbox_sleep(struct sandbox *sandbox);

/* Puts `record`, which may be NULL after a failure, in force and stores it. Or changes nothing. */
int sandbox_change(struct sandbox *sandbox, const struct record *record, struct error *err);

int sandbox_pause(struct sandbox *sandbox, const char *reason, struct error *err);
int sandbox_resume(struct sandbox *sandbox, struct error *err);

/* Asks the guest to end its processes and sync, and then ends. */
void sandbox_stop(struct sandbox *sandbox);
/* The same, for a failure that leaves the guest able to sync. */
void sandbox_abandon(struct sandbox *sandbox, const struct error *reason);
/* These end the sandbox and this process at once. Its clients and its log get the reason. */
void sandbox_fail(struct sandbox *sandbox, const struct error *cause) __attribute__((noreturn));
void sandbox_end(struct sandbox *sandbox) __attribute__((noreturn));
