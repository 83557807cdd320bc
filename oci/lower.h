/* The lower runtime: crun, or runc. */
#pragma once

#include "oci/plan.h"
#include "oci/record.h"

/* Returns what it prints. `words` end with NULL. */
char *lower_run(const struct invocation *invocation, const struct oci_record *record,
                const char *const *words, struct error *err);

/* Makes the container with the stub in it, which gets `socket`. Returns the stub's pid. */
pid_t lower_create(const struct invocation *invocation, const struct oci_record *record,
                   const struct bundle *bundle, const struct plan *plan, int socket,
                   struct error *err);
