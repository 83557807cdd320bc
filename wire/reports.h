/* What a supervisor tells of its sandbox. docs/protocol.md describes the fields. */
#pragma once

#include "spec/spec.h"

enum sandbox_state {
    SANDBOX_STARTING,
    SANDBOX_RUNNING,
    SANDBOX_PAUSED,
    SANDBOX_SAVING,
    SANDBOX_SUSPENDED, /* it has no machine */
    SANDBOX_STOPPING,
    SANDBOX_SPARE, /* what one that is starting shows, until it is claimed */
    /* No supervisor says these of itself. */
    SANDBOX_STOPPED,
    SANDBOX_STUCK,
    SANDBOX_DAMAGED,
    SANDBOX_ABSENT,
};
extern const char *const sandbox_state_names[];

/* When each step of a start was done, by clock_ns; 0 for one that was not taken. */
struct phases {
    uint64_t supervisor, image, disk, spawned, built, entered, init, configured, restored;
};

struct denial {
    const char *name; /* the guest's choice */
    uint64_t port;
    const char *protocol, *direction, *reason, *detail;
    const char *rule, *allow; /* the one that denied it, and one that would not; or NULL */
    uint64_t count, serial;
};
struct denials LIST_OF(const struct denial);

/* A forward that is listened on. */
struct port {
    const char *bind;
    uint64_t host_port;
    const char *guest_address;
    uint64_t guest_port;
    const char *protocol;
    bool picked;
};
struct ports LIST_OF(const struct port);

struct listed_rule {
    const char *action, *rule, *from;
};

struct firewall {
    enum net_mode mode;
    bool on;
    uint64_t rate_limit;
    struct LIST_OF(const struct listed_rule) rules;
};

struct traffic {
    bool on;
    uint64_t flows, denials, malformed, over_limit;
    struct ports forwards;
    const char *audit_log;
};

enum job_state {
    JOB_RUNNING,
    JOB_EXITED,
    JOB_LOST, /* with a guest that was killed */
};

struct job_end {
    uint64_t time, status;
};

/* A command that was started detached. */
struct job {
    uint64_t id, started;
    const char *command; /* the start of its arguments */
    bool is_main;
    enum job_state state;
    const struct job_end *end; /* once it has exited */
};
struct jobs LIST_OF(const struct job);

struct status {
    enum sandbox_state state;
    const char *reason; /* why it paused itself */
    struct jobs jobs;
    /* NULL unless it has a supervisor that answers. */
    const struct vitals {
        uint64_t pid, started, commands;
        enum accel accel;
        const struct traffic *network;
    } * vitals;
};

struct outcome {
    uint64_t status;
    bool timed_out, detached;
    bool out_of_memory; /* a container lost a process for that */
    struct denials denials;
};

enum notice_topic {
    NOTICE_GUARD,     /* the git guard has refused a change */
    NOTICE_HIDDEN,    /* a hidden file can be read from git's history */
    NOTICE_SHARE,     /* one that is gone is left out */
    NOTICE_DISK_FULL, /* it has paused itself */
    NOTICE_EMULATION,
    NOTICE_MEMORY, /* it boots without what was saved */
    NOTICE_NETWORK,
    NOTICE_UNDO, /* a change was refused, as it could not have been undone */
    NOTICE_HELD, /* a change to a file that the host runs waits for `apply` */
};
extern const char *const notice_topic_names[];

/* One of the four pointers at the end is set, and `event` names it. */
struct event {
    const char *event, *reason, *topic;
    const char *state, *notice;
    const struct denial *denial;
    const struct job *job;
};

extern const struct shape phases_shape, denial_shape, port_shape, firewall_shape, job_shape;
extern const struct shape status_shape, outcome_shape, event_shape;

/* Those that the sandbox's last supervisor stored in `dir`. Without a guest, none still runs. */
struct jobs jobs_load(struct pool *pool, int dir, bool has_guest);
int jobs_store(struct jobs jobs, int dir, struct error *err);

/* The rule that would have let the latest of them through, or NULL. */
const char *denials_remedy(struct denials denials);
