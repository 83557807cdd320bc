/*
 * Directory listings. The guest opens no directory here, which saves it two requests and lets it
 * cache the entries. Offsets are the host's own, so they stay good while a directory is emptied.
 */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "devices/fs/server.h"

#define STREAM_BUFFER_SIZE (32 * KIB)
/* Shadows come first. Shadow N is followed by this offset plus N, which no filesystem uses. */
#define SHADOW_OFFSET (UINT64_C(0x7fffffffffff0000))

static void close_stream(struct fs_stream *stream)
{
    if (stream->node_id)
        close(stream->fd);
    stream->node_id = 0;
}

void fs_close_streams(struct fs *fs)
{
    for (unsigned i = 0; i < FS_STREAMS; i++)
        close_stream(&fs->streams[i]);
}

static int find_stream(struct fs *fs, struct node *node, uint64_t offset, struct fs_stream **found)
{
    for (unsigned i = 0; offset && i < FS_STREAMS; i++) {
        *found = &fs->streams[i];
        if ((*found)->node_id == node->id && (*found)->offset == offset)
            return 0;
    }

    int directory = node_directory(fs, node);
    if (directory < 0)
        return directory;

    AUTO_CLOSE int fd = openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || (offset && lseek(fd, (off_t)offset, SEEK_SET) < 0))
        return -errno;

    struct fs_stream *stream = *found = &fs->streams[fs->next_stream++ % FS_STREAMS];
    close_stream(stream);
    *stream = (struct fs_stream){node->id, offset, fd_take(&fd),
                                 .entries = stream->entries ?: must_alloc(STREAM_BUFFER_SIZE)};
    return 0;
}

/* Returns false if the reply is full. An entry that has gone, or is hidden, is passed over. */
static bool add_entry(struct fs_request *request, const char *name, uint64_t number, unsigned type,
                      uint64_t next)
{
    static const char padding[sizeof(uint64_t)];
    struct fs *fs = request->fs;
    bool plus = request->header.opcode == FUSE_READDIRPLUS;
    bool is_dot = !strcmp(name, ".") || !strcmp(name, "..");
    struct fuse_dirent dirent = {number, next, (uint32_t)strlen(name), type};
    struct fuse_entry_out entry = {0};

    if (FUSE_DIRENT_SIZE(&dirent) + (plus ? sizeof(entry) : 0) > request->chain.writable.left)
        return false;
    if (!is_dot) {
        int result = plus ? fs_find_entry(fs, request->node, name, &entry) : -EAGAIN;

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

static int list_host(struct fs_request *request, uint64_t offset)
{
    struct fs *fs = request->fs;
    struct node *node = request->node;
    struct fs_stream *stream = NULL;
    int result = find_stream(fs, node, offset, &stream);

    while (stream && result >= 0) {
        if (stream->start == stream->end) {
            result = fs_result(getdents64(stream->fd, stream->entries, STREAM_BUFFER_SIZE));
            if (result <= 0)
                break;
            stream->start = 0;
            stream->end = (size_t)result;
        }

        const struct dirent64 *next = (const struct dirent64 *)(stream->entries + stream->start);
        if (!policy_shadow(fs, node, next->d_name, NULL) &&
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

        snprintf(name, sizeof(name), "%u", (unsigned)i);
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
    if (offset && offset - SHADOW_OFFSET >= fs->shadow_count)
        return list_host(request, offset);

    struct fs_shadow *shadow = offset ? &fs->shadows[offset - SHADOW_OFFSET] : NULL;
    while ((shadow = policy_shadow(fs, request->node, NULL, shadow))) {
        uint64_t next = SHADOW_OFFSET + (uint64_t)(shadow - fs->shadows);

        if (!add_entry(request, shadow->name, ~shadow->node->id, DT_DIR, next))
            return 0;
    }
    return list_host(request, 0);
}
