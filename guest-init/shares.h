/* Puts the host's shared directories and files where the configuration wants them. */
#pragma once

#include <jansson.h>

#include "base/error.h"

int shares_mount(const json_t *configuration, struct error *err);
/* A container's are left for it to mount. The path is good until the next call. */
const char *shares_source(const char *target);
bool shares_is_read_only(const char *target);
/* The device number that all shares have, or 0 if there is none. */
dev_t shares_device(void);
/* Mounts those that arrive, all or none, and unmounts those that leave. */
int shares_refit(const json_t *change, struct error *err);
