/* Connections that cross over vsock: those of forwarded ports, and those of --host-port. */
#pragma once

#include "proto/relay.h"
#include "sandbox/net/audit.h"

#define CROSSINGS_MAX 1024 /* half of what vsock holds; more are reset */

/* Its owner allocates it zeroed, perhaps as the start of something larger, and fills `remote`. */
struct crossing {
    struct relay relay;
    struct remote remote;
    const void *owner;
    void (*release)(struct crossing *crossing); /* optional: called just before it is freed */
    uint64_t began;
    LIST_ENTRY(crossing) link;
};

/* Whether there is room for it and the rules allow it. A denial is recorded. */
bool crossings_admit(const struct remote *remote);
/* Takes over `crossing` and both sockets; see relay_open. */
void crossings_open(struct crossing *crossing, int near, int far,
                    const struct relay_request *request);
/* Resets it, and frees it. `ending` is for the audit log. */
void crossings_end(struct crossing *crossing, const char *ending);
/* Those of `owner`, or with NULL all. */
void crossings_end_all(const void *owner, const char *ending);
void crossings_judge_again(void);
unsigned crossings_count(void);

/* The whole sandbox's limit, in bytes a second in each direction, or 0. */
void crossings_set_rate(uint64_t rate);
