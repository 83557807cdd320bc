/*
 * Where npm packages come from on this host. A project's .npmrc has no say, and the environment
 * only gives a password that the user's own file refers to.
 */
#pragma once

#include "base/error.h"
#include "base/pool.h"

struct npm_settings {
    const char *registry;             /* with no password in it. NULL: npm's own default */
    const char *cafile, *authorities; /* its path and its content, or NULL */

    /* NULL if the registry needs none. */
    const struct npm_login {
        const char *key;    /* of npm's setting, as in //HOST/PATH/:_authToken */
        const char *value;  /* which no guest may see */
        const char *server; /* HOST:PORT */
    } * login;
    bool withholds_login; /* there is one, but a placeholder cannot work there */
};

/* `settings` starts zeroed. */
int npm_read_settings(struct pool *pool, struct npm_settings *settings, struct error *err);

/*
 * Trims a URL that a guest gave, and fails unless it has one host by name. Allowing a name opens
 * no private address, so an image cannot get at one in this way.
 */
int npm_check_guests_registry(char *url, struct error *err);
