/* The one part of the user's git settings that a guest gets: the name and address for commits. */
#pragma once

#include "base/pool.h"

/* As the text of a file of git's settings, for commits made in `directory`. It may be empty. */
const char *identity_for_guest(struct pool *pool, const char *directory);
