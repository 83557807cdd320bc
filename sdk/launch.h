/* Making and starting sandboxes. */
#pragma once

#include <sys/types.h>

#include "proto/record.h"
#include "sdk/connection.h"

#define LAUNCH_SUPERVISOR "agentvm-supervisor"

enum launch_mode {
    LAUNCH_THROWAWAY, /* a new sandbox that ends with its handle, or with this process */
    LAUNCH_CREATE,    /* a new kept one, left stopped */
    LAUNCH_START,     /* an existing kept one, as it is stored */
    LAUNCH_RUN,       /* a kept one: made, changed and started as need be */
    LAUNCH_HELD,      /* a kept one for this handle alone, with exactly these options */
};

struct launch {
    enum launch_mode mode;
    const char *name;       /* not for a throwaway */
    json_t *options;        /* as given this time; NULL for none */
    json_t *configured;     /* from config files, which they must be read from each time; or NULL */
    json_t *command;        /* of LAUNCH_CREATE: an exec request for each start to run; or NULL */
    const char *project;    /* the directory whose config file applies, to be remembered; or NULL */
    const char *root;       /* an image made from --image, for a new sandbox to stand on; or NULL */
    const char *supervisor; /* NULL: the one beside this program. Another never stays our child */
    bool quiet;             /* otherwise an import shows its progress on standard error */
    /* Optional. Gets each message with a "notice", or with "output" of a start-up command. */
    void (*progress)(const json_t *message);
};

struct sandbox_handle {
    char name[RECORD_NAME_MAX + 1];
    json_t *phases;
    enum launch_mode mode;
    struct connection owner; /* of a throwaway or a held one */
    pid_t supervisor;        /* if it is our child */
};

/* Returns once commands can be run. After a failure the handle needs no release. */
int launch_sandbox(const struct launch *launch, struct sandbox_handle *handle, struct error *err);
/* Ends a throwaway or a held sandbox, and returns once its name and its ports are free. */
void launch_release(struct sandbox_handle *handle);

/* A launch in the mode LAUNCH_START, which leaves nothing to hold. */
int launch_start(struct launch *launch, struct error *err);

/* The `command` of a launch that has these `options` and `argv`, or NULL if they ask for none. */
json_t *launch_command(const json_t *options, const char *const *argv);
/* The name that --persist gives to the sandbox of `workspace`, for the caller to free. */
char *launch_name_for(const char *workspace);
