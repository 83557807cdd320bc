/* Makes a guest at its ready point into one particular sandbox. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* A later call, after a restore, renews the clock, the entropy and the name. */
int configure(const json_t *configuration, struct error *err);

/* The part that all throwaway sandboxes share. If it is false, `configure` fails, and says why. */
bool configure_ahead(void);
