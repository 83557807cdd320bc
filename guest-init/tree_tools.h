/*
 * Looking at and changing the guest's directories, for programs that embed a sandbox. They print
 * JSON, which docs/protocol.md describes.
 */
#pragma once

#include "guest-init/tools.h"

tool_main tool_list;   /* list PATH: an array of entries */
tool_main tool_stat;   /* stat PATH: one entry, or null if there is nothing at PATH */
tool_main tool_mkdir;  /* mkdir PATH: makes the directories above it too */
tool_main tool_remove; /* remove PATH: a file, a link or a whole tree */
tool_main tool_rename; /* rename FROM TO */
