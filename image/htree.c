#include "image/htree.h"

#include <dirent.h>
#include <ext2fs/ext2fs.h>
#include <string.h>

/* The root's index follows "." and ".."; an inner node's follows one unused entry. */
#define ROOT_INFO_AT (EXT2_DIR_REC_LEN(1) + EXT2_DIR_REC_LEN(2))
#define ROOT_INDEX_AT (ROOT_INFO_AT + sizeof(struct ext2_dx_root_info))
#define NODE_INDEX_AT EXT2_DIR_REC_LEN(0)
#define INDEX_ROOM(at) ((BLOCKS_SIZE - (at)) / sizeof(struct ext2_dx_entry))
#define HASH_CONTINUES 1U /* the previous leaf ends with the same hash */

struct name {
    ext2_dirhash_t hash;
    const struct tree_entry *entry;
};

struct block {
    _Alignas(uint32_t) char bytes[BLOCKS_SIZE];
    size_t used;
};

static uint8_t file_type(mode_t mode)
{
    static const uint8_t types[DT_WHT + 2] = {
        [DT_REG] = EXT2_FT_REG_FILE, [DT_DIR] = EXT2_FT_DIR,   [DT_CHR] = EXT2_FT_CHRDEV,
        [DT_BLK] = EXT2_FT_BLKDEV,   [DT_FIFO] = EXT2_FT_FIFO, [DT_SOCK] = EXT2_FT_SOCK,
        [DT_LNK] = EXT2_FT_SYMLINK,
    };

    return types[IFTODT(mode)];
}

static size_t record_size(const struct name *name)
{
    return EXT2_DIR_REC_LEN(strlen(name->entry->name));
}

/* The last record of a block reaches to its end. */
static void add_record(struct block *block, const char *name, uint32_t inode, mode_t mode,
                       bool last)
{
    size_t length = strlen(name);
    struct ext2_dir_entry_2 record = {
        .inode = inode,
        .rec_len = (uint16_t)(last ? BLOCKS_SIZE - block->used : EXT2_DIR_REC_LEN(length)),
        .name_len = (uint8_t)length,
        .file_type = file_type(mode),
    };

    memcpy(mempcpy(block->bytes + block->used, &record, EXT2_DIR_ENTRY_HEADER_LEN), name, length);
    block->used += record.rec_len;
}

/* How many of `names` fit in `room` bytes. */
static size_t count_fitting(const struct name *names, size_t count, size_t room)
{
    size_t fitting = 0;

    while (fitting < count && record_size(&names[fitting]) <= room)
        room -= record_size(&names[fitting++]);
    return fitting;
}

static void add_names(struct block *block, const struct name *names, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct tree_entry *entry = names[i].entry;

        add_record(block, entry->name, entry->node->inode, entry->node->mode, i + 1 == count);
    }
}

/* The first entry's hash is implied, and its place holds the count and the limit. */
static void add_index(struct block *block, size_t at, const struct ext2_dx_entry *entries,
                      size_t count)
{
    struct ext2_dx_countlimit header = {.limit = (uint16_t)INDEX_ROOM(at),
                                        .count = (uint16_t)count};

    memcpy(block->bytes + at, entries, count * sizeof(*entries));
    memcpy(block->bytes + at, &header, sizeof(header));
}

static int compare_hashes(const void *left, const void *right)
{
    const struct name *a = left, *b = right;

    return (a->hash > b->hash) - (a->hash < b->hash);
}

/* Sorts the names, deals them into leaves from block 1 on, and returns how many that makes. */
static size_t plan_leaves(struct name *names, size_t count, struct ext2_dx_entry *leaves)
{
    uint32_t leaf_count = 0;

    for (size_t i = 0; i < count; i++) {
        const char *text = names[i].entry->name;

        ext2fs_dirhash(EXT2_HASH_HALF_MD4, text, (int)strlen(text), NULL, &names[i].hash, NULL);
    }
    qsort(names, count, sizeof(*names), compare_hashes);
    for (size_t i = 0; i < count; i += count_fitting(names + i, count - i, BLOCKS_SIZE)) {
        bool continues = i && names[i - 1].hash == names[i].hash;

        leaves[leaf_count].hash = names[i].hash | (continues ? HASH_CONTINUES : 0);
        leaves[leaf_count].block = leaf_count + 1;
        leaf_count++;
    }
    return leaf_count;
}

/* Writes the root, then the leaves, then the inner nodes if the root cannot list every leaf. */
static int write_indexed(struct blocks *blocks, struct block *root, struct name *names,
                         size_t count, struct error *err)
{
    const size_t least_per_leaf = BLOCKS_SIZE / EXT2_DIR_REC_LEN(EXT2_NAME_LEN);
    const size_t per_root = INDEX_ROOM(ROOT_INDEX_AT), per_node = INDEX_ROOM(NODE_INDEX_AT);
    AUTO_FREE struct ext2_dx_entry *leaves =
        must_alloc(howmany(count, least_per_leaf) * sizeof(*leaves));
    struct ext2_dx_entry nodes[INDEX_ROOM(0)];
    size_t leaf_count = plan_leaves(names, count, leaves);
    size_t node_count = leaf_count > per_root ? howmany(leaf_count, per_node) : 0;
    struct ext2_dx_root_info info = {
        .hash_version = EXT2_HASH_HALF_MD4,
        .info_length = sizeof(info),
        .indirect_levels = node_count > 0,
    };

    if (node_count > per_root)
        return error_set(err, "a directory of %zu names is too large for ext4", count);
    for (size_t i = 0; i < node_count; i++)
        nodes[i] =
            (struct ext2_dx_entry){leaves[i * per_node].hash, (uint32_t)(1 + leaf_count + i)};
    memcpy(root->bytes + ROOT_INFO_AT, &info, sizeof(info));
    add_index(root, ROOT_INDEX_AT, node_count ? nodes : leaves, node_count ?: leaf_count);
    if (blocks_append(blocks, root->bytes, BLOCKS_SIZE, err) < 0)
        return -1;

    for (size_t i = 0, fitting; i < count; i += fitting) {
        struct block leaf = {0};

        fitting = count_fitting(names + i, count - i, BLOCKS_SIZE);
        add_names(&leaf, names + i, fitting);
        if (blocks_append(blocks, leaf.bytes, BLOCKS_SIZE, err) < 0)
            return -1;
    }
    for (size_t i = 0; i < node_count; i++) {
        struct block node = {0};
        size_t first = i * per_node;

        add_record(&node, "", 0, 0, true);
        add_index(&node, NODE_INDEX_AT, leaves + first, MIN(per_node, leaf_count - first));
        if (blocks_append(blocks, node.bytes, BLOCKS_SIZE, err) < 0)
            return -1;
    }
    return 0;
}

int htree_write(struct blocks *blocks, struct tree_node *directory, uint32_t parent,
                struct error *err)
{
    struct tree_listing listing = tree_list(directory);
    AUTO_FREE struct name *names = must_alloc((listing.count + 1) * sizeof(*names));
    struct block first = {0};

    for (size_t i = 0; i < listing.count; i++)
        names[i].entry = listing.items[i];
    free(listing.items);
    bool indexed = count_fitting(names, listing.count, BLOCKS_SIZE - ROOT_INFO_AT) < listing.count;

    add_record(&first, ".", directory->inode, directory->mode, false);
    add_record(&first, "..", parent, directory->mode, indexed || !listing.count);
    if (!indexed)
        add_names(&first, names, listing.count);
    directory->block = blocks_begin(blocks);
    if ((indexed ? write_indexed(blocks, &first, names, listing.count, err)
                 : blocks_append(blocks, first.bytes, BLOCKS_SIZE, err)) < 0)
        return -1;
    directory->size = (uint64_t)(blocks_begin(blocks) - directory->block) * BLOCKS_SIZE;
    return 0;
}
