/* The guest's end of sdk/files.h. The supervisor sets SANDBOX_USER and IMAGE_CONFIG for a tool. */
#pragma once

#include "guest-init/tools.h"

tool_main tool_pack;   /* PATH */
tool_main tool_unpack; /* PATH NAME */
tool_main tool_export;
