/* A command's variables. */
#pragma once

#include <jansson.h>

#include "guest-init/user.h"

/* Replaces this process's with the request's "env", after those that follow from `user`. */
void environment_set(const json_t *request, const struct user *user);
