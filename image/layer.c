#include "image/layer.h"

#include <archive_entry.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "image/inode.h"
#include "image/limits.h"
#include "image/progress.h"
#include "image/xattrs.h"

/* From the OCI image specification, layer.md. */
#define WHITEOUT_PREFIX ".wh."
#define WHITEOUT_OPAQUE ".wh..wh..opq"
#define TAR_BLOCK 512
#define MAJOR_MAX 0xfff
#define MINOR_MAX 0xfffff

struct layer {
    struct ext4 *ext4;
    struct stream *stream;
    struct archive *tar;
    json_t **config; /* NULL for an OCI layer */
    uint64_t size, fed;
};

static la_ssize_t feed_tar(struct archive *tar, void *context, const void **piece)
{
    static const char padding[TAR_BLOCK];
    struct layer *layer = context;
    struct error err;
    ssize_t got = stream_read(layer->stream, piece, &err);

    if (got < 0) {
        archive_set_error(tar, EIO, "%s", err.text);
        return -1;
    }
    if (got == 0 && !layer->config) { /* `umoci insert` stops at its last file's end */
        *piece = padding;
        got = (ssize_t)(-layer->fed % TAR_BLOCK);
    }
    layer->fed += (uint64_t)got;
    progress_show("unpacking", stream_position(layer->stream), layer->size);
    return got;
}

static int copy_data(struct layer *layer, struct tree_node *node, struct error *err)
{
    struct blocks *blocks = &layer->ext4->blocks;
    uint64_t done = 0;
    const void *data;
    la_int64_t offset;
    size_t size;
    int status;

    if (blocks_check_room(blocks, node->size, err) < 0)
        return -1;
    node->block = node->size ? blocks_begin(blocks) : 0;
    while ((status = archive_read_data_block(layer->tar, &data, &size, &offset)) == ARCHIVE_OK) {
        if ((uint64_t)offset < done || (uint64_t)offset > node->size ||
            size > node->size - (uint64_t)offset)
            return error_set(err, "its map of sparse data is damaged");
        if (blocks_append(blocks, NULL, (uint64_t)offset - done, err) < 0 ||
            blocks_append(blocks, data, size, err) < 0)
            return -1;
        done = (uint64_t)offset + size;
    }
    if (status != ARCHIVE_EOF)
        return stream_archive_error(layer->tar, err);
    return blocks_append(blocks, NULL, node->size - done, err);
}

static int set_target(struct blocks *blocks, struct tree_node *node, const char *target,
                      struct error *err)
{
    if (!target || !*target || strlen(target) >= PATH_MAX)
        return error_set(err, "a symbolic link needs a target of 1 to %d bytes", PATH_MAX - 1);
    node->mode |= ACCESSPERMS;
    node->target = must_format("%s", target);
    node->size = strlen(target);
    if (node->size < INODE_TARGET_ROOM)
        return 0;
    node->block = blocks_begin(blocks);
    return blocks_append(blocks, target, node->size, err);
}

static int fill_node(struct layer *layer, struct archive_entry *entry, struct tree_node *node,
                     struct error *err)
{
    if ((uint64_t)archive_entry_uid(entry) >= UINT32_MAX ||
        (uint64_t)archive_entry_gid(entry) >= UINT32_MAX)
        return error_set(err, "its owner or group does not fit in 32 bits");
    node->uid = (uint32_t)archive_entry_uid(entry);
    node->gid = (uint32_t)archive_entry_gid(entry);
    node->mtime = archive_entry_mtime(entry);
    node->mtime_ns = (uint32_t)archive_entry_mtime_nsec(entry);
    if (xattrs_copy(entry, node, err) < 0)
        return -1;

    switch (node->mode & S_IFMT) {
    case S_IFREG:
        node->size = (uint64_t)archive_entry_size(entry);
        return copy_data(layer, node, err);
    case S_IFLNK:
        return set_target(&layer->ext4->blocks, node, archive_entry_symlink(entry), err);
    case S_IFCHR:
    case S_IFBLK:
        if (archive_entry_rdevmajor(entry) > MAJOR_MAX ||
            archive_entry_rdevminor(entry) > MINOR_MAX)
            return error_set(err, "its device number is too large for Linux");
        node->device = archive_entry_rdev(entry);
        return 0;
    case S_IFDIR:
    case S_IFIFO:
        return 0;
    default:
        return error_set(err, "its type of file is unknown");
    }
}

static int apply_whiteout(struct tree *tree, const char *path, const char *name, struct error *err)
{
    AUTO_FREE char *directory = must_format("%.*s", (int)(name - path), path);
    bool opaque = strcmp(name, WHITEOUT_OPAQUE) == 0;

    return tree_whiteout(tree, directory, opaque ? NULL : name + strlen(WHITEOUT_PREFIX), err);
}

static int take_config(struct layer *layer, struct error *err)
{
    AUTO_FREE char *text = must_alloc(IMAGE_DOCUMENT_MAX);
    la_ssize_t size = archive_read_data(layer->tar, text, IMAGE_DOCUMENT_MAX);

    if (size < 0)
        return stream_archive_error(layer->tar, err);
    json_decref(*layer->config);
    *layer->config = json_loadb(text, (size_t)size, 0, NULL);
    return *layer->config ? 0 : error_set(err, "bad JSON");
}

static int apply_entry(struct layer *layer, struct archive_entry *entry, const char *path,
                       struct error *err)
{
    struct tree *tree = &layer->ext4->tree;
    const char *name = basename(path);

    if (!layer->config && strncmp(name, WHITEOUT_PREFIX, strlen(WHITEOUT_PREFIX)) == 0)
        return apply_whiteout(tree, path, name, err);
    if (layer->config && strcmp(path, IMAGE_EXPORTED_CONFIG) == 0)
        return take_config(layer, err);
    if (archive_entry_hardlink(entry))
        return tree_link(tree, path, archive_entry_hardlink(entry), err);

    struct tree_node *node = tree_node_new(archive_entry_mode(entry));
    if (fill_node(layer, entry, node, err) < 0) {
        tree_node_free(node);
        return -1;
    }
    return tree_add(tree, path, node, err);
}

static int apply_entries(struct layer *layer, struct error *err)
{
    struct archive_entry *entry;
    int status;

    if (archive_read_open(layer->tar, layer, NULL, feed_tar, NULL) != ARCHIVE_OK)
        return stream_archive_error(layer->tar, err);
    /* In the C locale, a name outside ASCII draws a warning and keeps its bytes, as it should. */
    while ((status = archive_read_next_header(layer->tar, &entry)) == ARCHIVE_OK ||
           status == ARCHIVE_WARN) {
        const char *path = archive_entry_pathname(entry) ?: "";

        if (apply_entry(layer, entry, path, err) < 0)
            return error_wrap(err, "%.256s", path);
    }
    if (status != ARCHIVE_EOF)
        return stream_archive_error(layer->tar, err);
    /* libarchive takes an input that stops between two entries for a whole one. */
    if (layer->config &&
        archive_filter_bytes(layer->tar, 0) == archive_read_header_position(layer->tar))
        return error_set(err, "the archive is truncated: it has no end marker");
    return 0;
}

int layer_apply(struct ext4 *ext4, struct stream *stream, uint64_t size, json_t **config,
                struct error *err)
{
    struct layer layer = {ext4, stream, archive_read_new(), config, size, 0};

    ext4->tree.layer++;
    archive_read_support_format_tar(layer.tar);
    archive_read_support_format_empty(layer.tar);
    int result = apply_entries(&layer, err);
    archive_read_free(layer.tar);
    return result;
}
