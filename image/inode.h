/* Turns one node of a tree into an ext4 inode, over data that is already in place. */
#pragma once

#include <ext2fs/ext2fs.h>

#include "image/tree.h"

#define INODE_SIZE 256U /* room for nanoseconds, and for small attributes */
/* A shorter target of a symbolic link lies in the inode. */
#define INODE_TARGET_ROOM (EXT2_N_BLOCKS * sizeof(uint32_t))

/* At most how many blocks the node needs beyond its data. */
unsigned inode_spare_blocks(const struct tree_node *node);
errcode_t inode_write(ext2_filsys fs, const struct tree_node *node);
