/*
 * Directory listings. The guest opens no directory here, which saves it two requests and lets it
 * cache the entries. Offsets stay good while a directory changes: they are the host's own, or where
 * changes are held back, the hashes of the names, by which those of both layers are then sorted.
 */
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/hash.h"
#include "devices/fs/server.h"

#define STREAM_BUFFER_SIZE (32 * KIB)
/* Mount points come first. Number N is followed by this plus N, which no filesystem uses. */
#define MOUNT_POINT_OFFSET (UINT64_C(0x7fffffffffff0000))

static void close_stream(struct fs_stream *stream)
{
    if (stream->node_id)
        fd_close(&stream->fd);
    free(TAKE(stream->entries));
    stream->node_id = 0;
}

/* A sorted one keeps no directory open, and would take long to make again. */
void fs_close_streams(struct fs *fs)
{
    for (unsigned i = 0; i < FS_STREAMS; i++)
        if (fs->streams[i].fd >= 0)
            close_stream(&fs->streams[i]);
}

static int open_listing(struct fs *fs, struct node *directory, bool held)
{
    int layer = node_layer(fs, directory, held);

    return layer < 0 ? layer : fs_result(openat(layer, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

static bool is_dot(const char *name)
{
    return !strcmp(name, ".") || !strcmp(name, "..");
}

/* Appends to a list of dirent64s. */
static int read_layer(struct fs *fs, struct node *directory, bool held, struct pool *pool,
                      struct list *entries)
{
    AUTO_CLOSE int fd = open_listing(fs, directory, held);
    char chunk[STREAM_BUFFER_SIZE];
    int size = fd;

    while (fd >= 0 && (size = fs_result(getdents64(fd, chunk, sizeof(chunk)))) > 0) {
        const char *copy = memcpy(pool_alloc(pool, (size_t)size), chunk, (size_t)size);

        for (const char *at = copy; at < copy + size; at += ((const struct dirent64 *)at)->d_reclen)
            list_append(pool, entries, at);
    }
    return size == -ENOENT && held != directory->held ? 0 : size;
}

int listing_names(struct fs *fs, struct node *directory, bool held, struct pool *pool,
                  struct texts *names)
{
    struct LIST_OF(const struct dirent64) entries = {0};
    int result = read_layer(fs, directory, held, pool, (struct list *)&entries);

    FOR_EACH (entry, entries)
        if (!is_dot(entry->d_name))
            APPEND(pool, names, entry->d_name);
    return result;
}

static int compare_offsets(const void *left, const void *right)
{
    const struct dirent64 *one = *(struct dirent64 *const *)left;
    const struct dirent64 *other = *(struct dirent64 *const *)right;

    if (one->d_off != other->d_off)
        return one->d_off < other->d_off ? -1 : 1;
    return strcmp(one->d_name, other->d_name);
}

static int read_sorted(struct fs *fs, struct node *node, struct fs_stream *stream)
{
    AUTO_POOL struct pool pool = {0};
    struct LIST_OF(struct dirent64) entries = {0};
    const char *previous = "";
    size_t size = 0;
    int result = read_layer(fs, node, true, &pool, (struct list *)&entries)
                     ?: read_layer(fs, node, false, &pool, (struct list *)&entries);

    if (result < 0 || !entries.count)
        return result;
    FOR_EACH (entry, entries) {
        entry->d_off =
            1 + (off64_t)(hash_bytes(HASH_START, entry->d_name, strlen(entry->d_name)) >> 2);
        size += entry->d_reclen;
    }
    qsort(entries.items, entries.count, sizeof(void *), compare_offsets);
    stream->entries = must_alloc(size);
    FOR_EACH (entry, entries) {
        if ((uint64_t)entry->d_off > stream->offset && strcmp(entry->d_name, previous) != 0) {
            memcpy(stream->entries + stream->end, entry, entry->d_reclen);
            stream->end += entry->d_reclen;
        }
        previous = entry->d_name;
    }
    return 0;
}

static int open_stream(struct fs *fs, struct node *node, struct fs_stream *stream)
{
    if (!stream->offset && !view_is_plain(fs, node))
        node->is_listed_by_hash |= node->held || fs->shares[node->share].holds_all ||
                                   held_has_entries(node_layer(fs, node, true));
    if (node->is_listed_by_hash)
        return read_sorted(fs, node, stream);
    if ((stream->fd = open_listing(fs, node, false)) < 0)
        return stream->fd;
    stream->entries = must_realloc(NULL, STREAM_BUFFER_SIZE);
    return stream->offset && lseek(stream->fd, (off_t)stream->offset, SEEK_SET) < 0 ? -errno : 0;
}

static int find_stream(struct fs *fs, struct node *node, uint64_t offset, struct fs_stream **found)
{
    for (struct fs_stream *stream = fs->streams; stream < fs->streams + FS_STREAMS; stream++) {
        if (stream->node_id == node->id && offset && stream->offset == offset) {
            *found = stream;
            return 0;
        }
        if (stream->node_id == node->id && !offset && stream->fd < 0)
            close_stream(stream); /* or this listing might go on with what an older one read */
    }

    struct fs_stream *stream = &fs->streams[fs->next_stream++ % FS_STREAMS];
    close_stream(stream);
    *stream = (struct fs_stream){node->id, offset, .fd = -1};

    int result = open_stream(fs, node, stream);
    if (result < 0)
        close_stream(stream);
    else
        *found = stream;
    return result;
}

/* For a listing without attributes, which counts no lookup. */
static int look_at(struct fs *fs, struct node *directory, const char *name,
                   struct fuse_entry_out *entry)
{
    struct fs_entry found;

    if (directory->role != NODE_HOST ||
        (view_is_plain(fs, directory) && !shadows_cover(fs, directory, name)) ||
        policy_mount_point(fs, directory, name, NULL))
        return -EAGAIN;

    int result = view_find(fs, directory, name, &found);
    if (result == 0)
        entry->attr = (struct fuse_attr){.ino = found.file.stx_ino, .mode = found.file.stx_mode};
    return result;
}

/* Returns false if the reply is full. An entry that has gone, or is hidden, is passed over. */
static bool add_entry(struct fs_request *request, const char *name, uint64_t number, unsigned type,
                      uint64_t next)
{
    static const char padding[sizeof(uint64_t)];
    struct fs *fs = request->fs;
    bool plus = request->header.opcode == FUSE_READDIRPLUS;
    struct fuse_dirent dirent = {number, next, (uint32_t)strlen(name), type};
    struct fuse_entry_out entry = {0};

    if (FUSE_DIRENT_SIZE(&dirent) + (plus ? sizeof(entry) : 0) > request->chain.writable.left)
        return false;
    if (!is_dot(name)) {
        int result = plus ? fs_find_entry(fs, request->node, name, &entry)
                          : look_at(fs, request->node, name, &entry);

        if (result == -ENOENT || (result < 0 && policy_hides(fs, request->node, name)))
            return true;
        if (result == 0) {
            dirent.ino = entry.attr.ino;
            dirent.type = IFTODT(entry.attr.mode);
        }
    }
    if (plus)
        fs_reply(request, &entry, sizeof(entry));
    fs_reply(request, &dirent, FUSE_NAME_OFFSET);
    fs_reply(request, name, dirent.namelen);
    fs_reply(request, padding, FUSE_DIRENT_SIZE(&dirent) - FUSE_NAME_OFFSET - dirent.namelen);
    return true;
}

static int list_entries(struct fs_request *request, uint64_t offset)
{
    struct fs *fs = request->fs;
    struct node *node = request->node;
    struct fs_stream *stream = NULL;
    int result = find_stream(fs, node, offset, &stream);

    while (stream && result >= 0) {
        if (stream->start == stream->end) {
            result = stream->fd < 0
                         ? 0
                         : fs_result(getdents64(stream->fd, stream->entries, STREAM_BUFFER_SIZE));
            if (result <= 0)
                break;
            stream->start = 0;
            stream->end = (size_t)result;
        }

        const struct dirent64 *next = (const struct dirent64 *)(stream->entries + stream->start);
        if (!policy_mount_point(fs, node, next->d_name, NULL) &&
            !add_entry(request, next->d_name, node_inode_number(node->device, next->d_ino),
                       next->d_type, (uint64_t)next->d_off))
            return request->written ? 0 : -EINVAL;
        stream->start += next->d_reclen;
        stream->offset = (uint64_t)next->d_off;
    }
    return request->written ? 0 : result; /* the guest must hear of the lookups that were counted */
}

static void list_shares(struct fs_request *request, uint64_t offset)
{
    const struct fs *fs = request->fs;
    char name[24];

    for (uint64_t i = offset; i < fs->share_count; i++) {
        const struct node *node = fs->shares[i].node;

        snprintf(name, sizeof(name), "%" PRIu64, fs->shares[i].label);
        if (!add_entry(request, name, ~node->id, IFTODT(node->mode), i + 1))
            return;
    }
}

int fs_readdir(struct fs_request *request)
{
    struct fs *fs = request->fs;
    uint64_t offset = request->in.read.offset;

    cursor_limit(&request->chain.writable, MIN(request->in.read.size, FS_TRANSFER_MAX));
    if (request->node->role == NODE_ROOT)
        list_shares(request, offset);
    if (request->node->role != NODE_HOST)
        return 0;
    if (offset && offset - MOUNT_POINT_OFFSET >= fs->mount_point_count)
        return list_entries(request, offset);

    struct fs_mount_point *point = offset ? &fs->mount_points[offset - MOUNT_POINT_OFFSET] : NULL;
    while ((point = policy_mount_point(fs, request->node, NULL, point))) {
        uint64_t next = MOUNT_POINT_OFFSET + (uint64_t)(point - fs->mount_points);

        if (!add_entry(request, point->name, ~point->node->id, IFTODT(point->node->mode), next))
            return 0;
    }
    return list_entries(request, 0);
}
