/* A rename is a removal and a new file. The first must not be applied without the second. */
#pragma once

#include "core/review/changes.h"

/* Sets `is_stranded` in each removal whose content has gone to a path that is refused. */
void renames_connect(struct changes *changes);
