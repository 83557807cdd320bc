/* Where npm packages come from on this host. A project's .npmrc and the environment have no say. */
#pragma once

#include "base/error.h"

struct npm_settings {
    char *registry;    /* NULL: npm's own default */
    char *authorities; /* the content of the "cafile", or NULL */
};

/* `settings` starts zeroed. */
int npm_read_settings(struct npm_settings *settings, struct error *err);
void npm_free_settings(struct npm_settings *settings);
#define AUTO_NPM_SETTINGS __attribute__((cleanup(npm_free_settings)))

/*
 * Trims a URL that a guest gave, and fails unless it has one host by name. Allowing a name opens
 * no private address, so an image cannot get at one in this way.
 */
int npm_check_guests_registry(char *url, struct error *err);
