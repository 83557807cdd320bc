/* Directories of the workspace that lie on the sandbox's own disk, each at shadows/PATH. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* `workspace` is mounted. `shadows` is what supervisor/guest.c says of them. */
int shadows_provide(const char *workspace, const json_t *shadows, struct error *err);
