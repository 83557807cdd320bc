/* What most commands need of an image, which is worth having in a start snapshot. */
#pragma once

#include "guest-init/tools.h"

/* These bring it into the kernel's caches. */
void preload_names(int root);
void preload_files(int root);

/* Does to the guest's kernel what the start of a command does, and runs nothing of the image. */
tool_main tool_rehearse;
