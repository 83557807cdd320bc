/*
 * The control protocol's messages, as docs/protocol.md has them. A new request needs a row in the
 * table of requests.c, a handler in supervisor/requests.c, and a caller.
 */
#pragma once

#include "spec/record.h"
#include "wire/reports.h"

enum request_kind {
    REQUEST_LAUNCH, /* the first of a supervisor's life, and no part of the stable protocol */
    REQUEST_CLAIM,  /* nor is this, which finishes the launch of a spare */
    REQUEST_STATUS,
    REQUEST_WAIT,
    REQUEST_EVENTS,
    REQUEST_EXEC,
    REQUEST_ATTACH,
    REQUEST_PAUSE,
    REQUEST_RESUME,
    REQUEST_SAVE,
    REQUEST_SUSPEND,
    REQUEST_STOP,
    REQUEST_KILL,
    REQUEST_EXTEND,
    REQUEST_NET_LIST,
    REQUEST_NET_ADD,
    REQUEST_NET_REMOVE,
    REQUEST_NET_SWITCH,
    REQUEST_NET_LIMIT,
    REQUEST_NET_DENIALS,
    REQUEST_NET_WATCH,
    REQUEST_FORWARD_LIST,
    REQUEST_FORWARD_ADD,
    REQUEST_FORWARD_REMOVE,
    REQUEST_KINDS,
};

struct spare_order {
    uint64_t key;  /* of its offer */
    uint64_t time; /* for which it waits, in milliseconds */
};

/* With a launch, the sandbox's directory and its lock come along. */
struct launch_order {
    struct record *record;
    const char *root; /* for a new one: the image to stand on, if not that of its options */
    bool boots;
    bool is_held;      /* it ends with this client */
    bool is_inspected; /* it runs nothing but init's tools, and has no network */
    bool quiet;
    const struct spare_order *spare;   /* or NULL */
    const struct container *container; /* or NULL */
    struct texts secret_values;        /* a container's, as NAME=VALUE */
    struct texts environment;          /* of a claim: the client's, for the supervisor to take on */
};

/* Each kind uses the fields that its row names. */
struct request {
    enum request_kind kind;
    const struct launch_order *launch;
    const struct command *command;
    const struct change *change;
    struct texts environment; /* of secrets to add or renew: NAME=VALUE, or NAME for its file */
    struct rule_list rules;
    const char *rule, *forward;
    bool replace, on;
    uint64_t rate_limit, since;
};

/* What a client may send once its request is under way. */
struct follow_up {
    uint64_t signal;
    const struct terminal *terminal;
    bool kill;
    bool begin;                 /* to a container's first process */
    bool stop;                  /* from an owner */
    const char *allow, *answer; /* to a question of net-watch */
};
extern const struct shape follow_up_shape;

struct reply {
    /* Any request may get these. A command's outcome can have an error too. */
    const char *error, *kind;
    bool ended, unsynced;
    const char *notice, *topic;
    const char *output; /* of a start-up command */
    bool started;       /* of a container's command */
    bool stopped;       /* the command, whose terminal has job control */

    /* The answer, in the fields that the request's row names. */
    const char *name;
    const struct phases *phases;
    const struct status *status;
    const struct outcome *outcome;
    const struct event *event;
    const struct firewall *firewall;
    const struct port *port;
    struct ports ports;
    struct denials denials;
    const struct denial *question;
    bool watching;
};

json_t *request_write(const struct request *request);
int request_read(struct request *request, const json_t *json, struct pool *pool, struct error *err);

/* `kind` is that of the request which it answers. */
json_t *reply_write(enum request_kind kind, const struct reply *reply);
struct reply *reply_read(enum request_kind kind, const json_t *json, struct pool *pool,
                         struct error *err);
struct reply reply_of_error(struct pool *pool, const struct error *err);
/* Fills `err` from a reply that has an error, and returns -1. */
int reply_to_error(const struct reply *reply, struct error *err);
