/* Making, changing and starting sandboxes. */
#pragma once

#include "core/caller.h"
#include "wire/connection.h"

enum launch_mode {
    LAUNCH_THROWAWAY, /* a new sandbox that ends with its lease, or with this process */
    LAUNCH_CREATE,    /* a new kept one, left stopped */
    LAUNCH_START,     /* an existing kept one, as it is stored */
    LAUNCH_RUN,       /* a kept one: made, changed and started as need be */
    LAUNCH_HELD,      /* a kept one for this lease alone, with exactly these options */
    LAUNCH_UPDATE,    /* an existing kept one, changed for good and not started */
    /*
     * Any that exists, for init's tools. One that is stopped boots for this lease alone, with no
     * start-up command, network, port or secret, and without the shares that are gone.
     */
    LAUNCH_INSPECT,
};

/* Only the launch of a spare can do with less than the first. */
enum launch_wait {
    LAUNCH_UNTIL_READY,
    LAUNCH_UNTIL_OFFERED,
    LAUNCH_UNTIL_SPAWNED,
};

struct launch {
    enum launch_mode mode;
    const char *name; /* not for a throwaway, unless it is a container's */
    struct change change;
    const struct command *command;   /* the main one, for a new sandbox or LAUNCH_UPDATE; or NULL */
    const char *project;             /* from where config files were looked for; or NULL */
    struct texts config_directories; /* of the files in `change` */
    const char *root;                /* an image made from --image, for a new sandbox to stand on */
    const struct spare_order *spare; /* of a throwaway that nobody owns yet; or NULL */
    enum launch_wait waits_for;
    const struct container *container; /* of a throwaway, or NULL */
    struct texts secret_values;        /* a container's, as NAME=VALUE */
};

/* A hold on a sandbox. It points into no pool. */
struct lease {
    char name[RECORD_NAME_MAX + 1];
    enum launch_mode mode;
    bool is_ready;
    struct phases phases;
    struct connection owner; /* open if the sandbox ends with the lease */
    pid_t supervisor;        /* if it is our child */
};
#define LEASE_NONE ((struct lease){.owner = CONNECTION_CLOSED})

/* Returns once commands can be run. After a failure the lease needs no release. */
int launch_sandbox(struct caller *caller, const struct launch *launch, struct lease *lease,
                   struct error *err);
/* Its last part: passes on what the start says, until the sandbox is ready. */
int launch_await(struct caller *caller, struct connection *connection, struct lease *lease,
                 struct error *err);
/* Ends a sandbox that the lease owns, and returns once its name and its ports are free. */
int launch_release(struct lease *lease, struct error *err);
/* Takes no memory, and does not wait: a supervisor that loses its owner cleans up by itself. */
void launch_abandon(struct lease *lease);
#define AUTO_LEASE __attribute__((cleanup(launch_abandon)))

/* For the modes that leave nothing to hold. */
int launch_kept(struct caller *caller, const struct launch *launch, struct error *err);
int launch_start(struct caller *caller, const char *name, struct error *err);
int launch_if_suspended(struct caller *caller, const char *name, struct error *err);

/* Of `options`, those for the machine and the network: what a sandbox of our own making inherits.
 */
struct options *launch_inherit(struct pool *pool, const struct options *options);
/* The main command that these `options` and `argv` ask for, or NULL. */
const struct command *launch_command(struct pool *pool, const struct options *options,
                                     struct texts argv);
/* The name that --persist gives to the sandbox of `workspace`. */
const char *launch_name_for(struct pool *pool, const char *workspace);
