/* The container engines on this machine, which may have agentvm-oci for a runtime. */
#pragma once

#include "base/error.h"
#include "base/pool.h"

#define ENGINES_RUNTIME "agentvm-oci"

/* The path of crun or runc, on which ours stands. */
const char *engines_find_lower(struct pool *pool, struct error *err);
/* Says which are set up for it. Fails if one is, and could not use it. */
const char *engines_check(struct pool *pool, struct error *err);
