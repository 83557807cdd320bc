/* What `status` and `destroy` do besides, for a sandbox that is a ticket's. These take any. */
#pragma once

#include "base/error.h"
#include "proto/json.h"

/* Adds "ticket" and "repositories" to a sandbox's description. */
int work_describe(json_t *description, struct error *err);
void work_print_repositories(const json_t *description);

/* Destroys the sandbox and its worktrees, if it has any. Only `force` drops work that they hold. */
int work_destroy(const char *sandbox, bool force, struct error *err);
