/* One repository, through the OCI distribution protocol: tokens and retries. Threads may share it.
 */
#pragma once

#include <pthread.h>

#include "image/http.h"
#include "image/login.h"
#include "image/reference.h"

struct registry {
    const struct reference *reference;
    bool plain; /* HTTP, for a registry on the loopback. Settled by the first request */

    pthread_mutex_t lock; /* for the rest */
    bool login_known;
    struct login login;
    char *authorization; /* or NULL */
};

void registry_init(struct registry *registry, const struct reference *reference);
void registry_free(struct registry *registry);

/* `kind` is "manifests" or "blobs", and `name` a tag or a digest. Each thread has its own `curl`.
 */
int registry_get(struct registry *registry, CURL *curl, const char *kind, const char *name,
                 struct download *download, struct error *err);
