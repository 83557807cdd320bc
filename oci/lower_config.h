/* The config.json that the lower runtime gets. */
#pragma once

#include "oci/plan.h"

/* `stub` is that program's path on the host. */
const char *lower_config(struct pool *pool, const struct bundle *bundle, const struct plan *plan,
                         const char *stub);
