/* The logins that `docker login` stored for the user, in its config.json or with a helper. */
#pragma once

#include "base/error.h"

struct login {
    char *basic;    /* "USER:PASSWORD" in base64, or NULL */
    char *identity; /* an OAuth refresh token, or NULL */
};

/* Having no login for the registry is no failure. */
int login_find(struct login *login, const char *registry, struct error *err);
void login_free(struct login *login);
