/* Copying within the guest. */
#pragma once

#include "base/error.h"

/* Copies directories, files and links with their owners and modes. `to` is empty. */
int copy_entries(int from, int to, struct error *err);
