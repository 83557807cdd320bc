/* Review mode: the workspace is an overlay, with the host's directory below and our disk above. */
#pragma once

#include "base/error.h"
#include "guest-init/tools.h"

int review_mount(const char *share, const char *target, struct error *err);

/* Prints proto/changes.h. */
tool_main tool_changes;
