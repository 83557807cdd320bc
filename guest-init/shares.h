/* Puts the host's shared directories and files where the configuration wants them. */
#pragma once

#include <jansson.h>

#include "base/error.h"

int shares_mount(const json_t *configuration, struct error *err);
