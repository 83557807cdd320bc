/* --secret: the guest gets a placeholder, and agentvm-proxy swaps it on the way to certain hosts.
 */
#pragma once

#include "supervisor/net/judge.h"

struct secret_store {
    struct pool pool;
    struct texts placeholders; /* NAME=PLACEHOLDER. The owner gives those of earlier starts */
    struct texts variables;    /* the same, for the guest */
    char *authority;           /* the certificate that the guest must trust; NULL with no secrets */

    struct LIST_OF(const struct bound_secret) entries;
    bool without_landlock;
    const char *setup;
    int directory, channel;
    pid_t helper, key_reader;
    struct LIST_OF(const struct retired_helper) retired; /* which still serve their connections */
};

/* Takes the values out of the environment, so call it before any other program is started. */
int secrets_open(struct secret_store *store, const struct spec *spec, int dir, struct error *err);

/*
 * Makes `next`, which starts zeroed, for other secrets. A value is taken from `variables`, or else
 * is the one that `store` has, or is found as at a start. One of the next two follows, even on
 * failure.
 */
int secrets_prepare(struct secret_store *next, const struct secret_store *store,
                    const struct spec *spec, struct texts variables, struct error *err);
/* If a secret has gone, every connection through the helper ends. */
void secrets_replace(struct secret_store *store, struct secret_store *next);
void secrets_discard(struct secret_store *next);

bool secrets_have_name(const struct secret_store *store, const char *name);
/* Whether the connection must go through the helper. */
bool secrets_apply_to(const struct secret_store *store, const struct remote *remote);
/* Returns the socket that the guest gets in the place of `server`, which stays the caller's. */
int secrets_intercept(struct secret_store *store, const struct remote *remote, int server);
