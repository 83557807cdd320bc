/* The content of one regular file, through a tool's standard streams. */
#pragma once

#include "guest-init/tools.h"

tool_main tool_read;  /* read PATH OFFSET LIMIT */
tool_main tool_write; /* write PATH: makes the directories above it too */
