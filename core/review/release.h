/* Taking changes out of the store, so that the guest follows the host there again. */
#pragma once

#include "core/review/changes.h"

/* Those that have been applied, and those that change nothing. A running guest loses no write. */
void release_settled(struct changes *changes);
/* All that the user's paths mean, whatever the guest is doing with them. */
int release_meant(struct changes *changes, struct error *err);
/* The removals that the guest has made since then. */
void release_removals(struct changes *changes, uint64_t since_ns);
