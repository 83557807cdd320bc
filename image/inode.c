#include "image/inode.h"

#include <string.h>
#include <sys/stat.h>

#include "image/blocks.h"

#define EXTENTS_IN_INODE 4
#define EXTENT_TREE_BLOCKS 4 /* a leaf holds 340 extents, and the largest file has 512 */
#define TIME_MAX (INT32_MAX + ((int64_t)EXT4_EPOCH_MASK << 32))

static uint64_t data_blocks(const struct tree_node *node)
{
    return node->block ? howmany(node->size, BLOCKS_SIZE) : 0;
}

unsigned inode_spare_blocks(const struct tree_node *node)
{
    bool has_tree = data_blocks(node) > EXTENTS_IN_INODE * EXT_INIT_MAX_LEN;

    return (node->xattrs ? 1 : 0) + (has_tree ? EXTENT_TREE_BLOCKS : 0);
}

static uint16_t count_links(const struct tree_node *node)
{
    if (!S_ISDIR(node->mode))
        return node->links;

    struct tree_listing listing = tree_list(node);
    size_t links = 2;

    for (size_t i = 0; i < listing.count; i++)
        links += S_ISDIR(listing.items[i]->node->mode);
    free(listing.items);
    return links > EXT2_LINK_MAX ? 1 : (uint16_t)links; /* 1 means "many", with dir_nlink */
}

/* Archives have no other times worth keeping, so all four are the modification time. */
static void set_times(struct ext2_inode_large *inode, const struct tree_node *node)
{
    int64_t seconds = MAX(INT32_MIN, MIN(node->mtime, TIME_MAX));
    uint32_t epoch = (uint32_t)((seconds - (int32_t)seconds) >> 32);

    inode->i_atime = inode->i_ctime = inode->i_mtime = inode->i_crtime = (uint32_t)seconds;
    inode->i_atime_extra = inode->i_ctime_extra = inode->i_mtime_extra = inode->i_crtime_extra =
        node->mtime_ns << EXT4_EPOCH_BITS | epoch;
}

static errcode_t map_data(ext2_filsys fs, struct ext2_inode *inode, const struct tree_node *node)
{
    ext2_extent_handle_t handle;
    errcode_t code = ext2fs_extent_open2(fs, node->inode, inode, &handle);

    if (code)
        return code;
    for (uint64_t done = 0; !code && done < data_blocks(node); done += EXT_INIT_MAX_LEN) {
        struct ext2fs_extent extent = {
            .e_lblk = done,
            .e_pblk = node->block + done,
            .e_len = (uint32_t)MIN(data_blocks(node) - done, EXT_INIT_MAX_LEN),
        };

        code = ext2fs_extent_insert(handle, EXT2_EXTENT_INSERT_AFTER, &extent);
    }
    ext2fs_extent_free(handle);
    return code ?: ext2fs_iblk_add_blocks(fs, inode, data_blocks(node));
}

static errcode_t write_xattrs(ext2_filsys fs, const struct tree_node *node)
{
    struct ext2_xattr_handle *handle;
    errcode_t code = ext2fs_xattrs_open(fs, node->inode, &handle);

    if (code)
        return code;
    for (const struct tree_xattr *xattr = node->xattrs; xattr && !code; xattr = xattr->next)
        code = ext2fs_xattr_set(handle, xattr->name, xattr->value, xattr->size);
    ext2fs_xattrs_close(&handle);
    return code;
}

errcode_t inode_write(ext2_filsys fs, const struct tree_node *node)
{
    union {
        struct ext2_inode_large large;
        struct ext2_inode small;
        char bytes[INODE_SIZE];
    } inode = {.bytes = {0}};
    errcode_t code = 0;

    inode.large.i_mode = node->mode;
    inode.large.i_links_count = count_links(node);
    inode.large.i_uid = (uint16_t)node->uid;
    inode.large.i_gid = (uint16_t)node->gid;
    ext2fs_set_i_uid_high(inode.large, node->uid >> 16);
    ext2fs_set_i_gid_high(inode.large, node->gid >> 16);
    inode.large.i_size = (uint32_t)node->size;
    inode.large.i_size_high = (uint32_t)(node->size >> 32);
    inode.large.i_extra_isize = sizeof(inode.large) - EXT2_GOOD_OLD_INODE_SIZE;
    set_times(&inode.large, node);

    if (S_ISDIR(node->mode) && node->size > BLOCKS_SIZE)
        inode.large.i_flags = EXT2_INDEX_FL;
    if (S_ISCHR(node->mode) || S_ISBLK(node->mode))
        inode.large.i_block[1] = (uint32_t)node->device; /* glibc's low half is ext4's new form */
    else if (node->block || S_ISREG(node->mode))
        code = map_data(fs, &inode.small, node);
    else if (S_ISLNK(node->mode))
        memcpy(inode.large.i_block, node->target, node->size);

    code = code ?: ext2fs_write_inode_full(fs, node->inode, &inode.small, sizeof(inode));
    return code || !node->xattrs ? code : write_xattrs(fs, node);
}
