/*
 * Edits of the few files whose content matters to the server: those that the git guard judges, and
 * git's pointers. Guest memory can change after it is read, so only a copy is judged and written.
 */
#include <fcntl.h>
#include <string.h>

#include "base/fd.h"
#include "devices/fs/server.h"

static int read_whole(struct fs *fs, struct node *node, struct guard_path *path,
                      struct guard_content *content)
{
    struct statx file;
    AUTO_CLOSE int fd = node_open(fs, node, O_RDONLY, &file);

    return fd < 0 ? fd : node_path(fs, node, NULL, path) ?: guard_read(fd, content);
}

static struct guard_content resized(struct guard_content content, size_t size)
{
    return (struct guard_content){
        memcpy(must_alloc(size + 1), content.bytes, MIN(content.size, size)), size};
}

static struct guard_content overwritten(struct guard_content content, uint64_t offset,
                                        struct guard_content piece)
{
    struct guard_content result = resized(content, MAX(content.size, offset + piece.size));

    memcpy(result.bytes + offset, piece.bytes, piece.size);
    return result;
}

int judged_may_truncate(struct fs *fs, struct node *node, enum guard_kind kind, uint64_t size)
{
    struct guard_content before;
    struct guard_path path;

    if (!node->parent)
        return 0;

    int result = size > GUARD_CONTENT_MAX ? -EFBIG : read_whole(fs, node, &path, &before);
    if (result != 0)
        return result;

    struct guard_content after = resized(before, size);
    /* An editor empties a file first. Refuse now what it could not put back afterwards. */
    if (size)
        result = guard_judge_strictly(kind, &path, before, after);
    else if (kind == GUARD_CONFIG)
        result = guard_judge_strictly(kind, &path, after, before);
    else
        result = guard_judge(kind, &path, after, before) < 0 ? -EPERM : 0;
    free(before.bytes);
    free(after.bytes);
    return result;
}

/* The host keeps its settings meanwhile. Any other file would be out of date there. */
static int hold_back(struct fs_request *request, struct node *node, enum guard_kind kind)
{
    struct fs *fs = request->fs;
    struct fs_entry host;

    if (kind == GUARD_CONFIG)
        return holding_take(fs, node, true);

    int result = view_find_host(fs, node->parent, node->name, &host)
                     ?: !node_is(fs, node, &host.file) ? -ESTALE
                                                       : holding_move_in(fs, &host, &host, false);
    if (result < 0 || (result = change_unlink(request, node->parent, node->name, 0)) < 0)
        return result;
    holding_follow_in(fs, node, &host);
    return 0;
}

static int write_at(struct fs_request *request, uint64_t offset, struct guard_content piece,
                    bool ends_there)
{
    const struct handle *handle = request->handle;
    int result =
        change_file(request, handle->node, handle->fd, offset, ends_there ? UINT64_MAX : piece.size)
            ?: fs_result(pwrite(handle->fd, piece.bytes, piece.size, (off_t)offset));

    if (result >= 0 && (size_t)result < piece.size)
        return -ENOSPC;
    if (result >= 0 && ends_there)
        result = fs_result(ftruncate(handle->fd, (off_t)(offset + piece.size)));
    return MIN(result, 0);
}

static int write_piece(struct fs_request *request, uint64_t offset, struct guard_content piece)
{
    struct fs *fs = request->fs;
    struct node *node = request->handle->node;
    enum guard_kind kind = request->handle->kind;
    bool is_pointer = pointer_is(fs, node);
    struct guard_content before;
    struct guard_path path;
    int result = read_whole(fs, node, &path, &before);

    if (result != 0)
        return result;
    if (is_pointer)
        pointer_to_guest(fs, node, &before);

    struct guard_content after = overwritten(before, offset, piece);
    if (is_pointer)
        pointer_to_host(fs, node, &after);

    result = fs->shares[node->share].store.top < 0
                 ? guard_judge_strictly(kind, &path, before, after)
                 : guard_judge(kind, &path, before, after);
    if (result == GUARD_WAITS)
        result = hold_back(request, node, kind);
    if (result == 0)
        result = is_pointer ? write_at(request, 0, after, true)
                            : write_at(request, offset, piece, false);
    free(before.bytes);
    free(after.bytes);
    return result;
}

int judged_write(struct fs_request *request)
{
    const struct fuse_write_in *in = &request->in.write;
    AUTO_FREE char *bytes = must_alloc(in->size + 1);
    struct guard_content piece = {bytes, in->size};

    if (in->offset > GUARD_CONTENT_MAX - in->size)
        return -EFBIG;
    cursor_read(&request->chain.readable, bytes, in->size);

    /* Nobody can give a guarded file a second name, so one that has lost its own is harmless. */
    int result = request->handle->node->parent ? write_piece(request, in->offset, piece)
                                               : write_at(request, in->offset, piece, false);
    return result ?: (int)in->size;
}
