/* Telling a program that embeds a sandbox of the changes in a tree, as inotify reports them. */
#pragma once

#include "guest-init/tools.h"

/* watch PATH: a line of JSON for each change at or below PATH, after a first that says "ready". */
tool_main tool_watch;
