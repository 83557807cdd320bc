/* The extended attributes and access control lists of an untrusted tar entry. */
#pragma once

#include <archive_entry.h>

#include "image/tree.h"

#define XATTRS_OVERLAY_PREFIX "trusted.overlay."

/* Gives `node` those that Linux can use, and fails if they would not fit in one ext4 block. */
int xattrs_copy(struct archive_entry *entry, struct tree_node *node, struct error *err);
