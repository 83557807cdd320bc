/* Where the stores of held changes lie. Not for a confined process. */
#pragma once

#include "base/error.h"
#include "base/pool.h"
#include "history/held.h"

/* That of a live share: held/SHARE in the state directory. All of its sandboxes see the one. */
const char *held_path_of_share(struct pool *pool, int root, struct error *err);
/* For a file server. While it is open, the store counts as in use. */
int held_open_to_serve(struct held *store, const char *path, struct error *err);
/* Removes the empty stores of live shares that are not in use, and older than a day. */
void held_prune(void);
