/*
 * Writes a whole ext4 directory at once. libext2fs adds names one by one, in quadratic time, and
 * builds no index. See Documentation/filesystems/ext4/directory.rst in Linux's source.
 */
#pragma once

#include "image/blocks.h"
#include "image/tree.h"

/*
 * Appends the directory's blocks, and sets its `block` and `size`. It and its entries must have
 * their inode numbers. A directory of more than one block is indexed by half-MD4 with no seed.
 */
int htree_write(struct blocks *blocks, struct tree_node *directory, uint32_t parent,
                struct error *err);
