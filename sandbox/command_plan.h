/* Combines an exec request with the sandbox's options and its image's, into an order for init. */
#pragma once

#include "base/error.h"
#include "proto/json.h"

struct sandbox;

json_t *command_plan(const struct sandbox *sandbox, const json_t *request, struct error *err);
/* Whom commands run as when they name no one. NULL for root. */
const char *command_plan_user(const struct sandbox *sandbox);
