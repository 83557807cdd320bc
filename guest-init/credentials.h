/* What the guest needs in order to use credentials that stay on the host. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* Writes the files of proto/credentials.h and the known hosts, as far as `network` has them. */
int credentials_provide(const json_t *network, struct error *err);
/*
 * Gives git those settings, below all others. `may_edit` is false once shares are mounted: the
 * system's file could then be one of the host's.
 */
void credentials_provide_identity(const char *settings, bool may_edit);
