/* Listing the stores, and removing from the user's what no sandbox stands on. */
#pragma once

#include "image/shelf.h"

/* An array of {digest, names, size, stored, built-in, damaged, sandboxes}. */
json_t *catalog_list(struct error *err);

/* Takes a name off its image, and removes an image with its last name, or by its digest. */
int catalog_remove(struct shelf *shelf, const char *reference, struct error *err);

/* Removes unused images that have no name, or `all` unused ones. Returns their rows of the list. */
json_t *catalog_prune(struct shelf *shelf, bool all, struct error *err);
