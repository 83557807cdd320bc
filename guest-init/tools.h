/*
 * Programs built into init, so that an image needs none of its own. A tool runs as a command does:
 * in a process of its own, with standard streams, a working directory and an exit status. It is
 * root, and it keeps init's descriptors.
 */
#pragma once

#include "base/error.h"
#include "proto/status.h"

typedef int tool_main(int argc, char **argv);

/* NULL if there is none of that name. */
tool_main *tools_find(const char *name);

/* The status for `result`. After a failure, the reason goes to standard error. */
int tool_conclude(int result, const struct error *err);
