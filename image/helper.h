/* Running agentvm-image, for the work that needs heavy libraries. */
#pragma once

#include "base/error.h"

/*
 * Runs `agentvm-image COMMAND FIRST SECOND` to its end. Standard error is shared, for progress.
 * Returns its answer, for the caller to free. Where it fails, its answer becomes `err`.
 */
char *helper_run(const char *command, const char *first, const char *second, struct error *err);
