/*
 * The one door through which every change to the host's files goes. A handler calls one of these,
 * makes the change unless that failed, and then calls change_done. The door keeps what the change
 * would destroy, and tells the watcher and the syncer.
 */
#include <stdio.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/paths.h"
#include "devices/fs/server.h"

static void touch(struct fs_request *request, struct node *directory, const char *name)
{
    watch_touch(request, directory, name);
    sync_note(request->fs, directory);
}

static int ask_for_mode(struct journal_change *change, const char *path, mode_t mode)
{
    struct fs_request *request = container_of(change, struct fs_request, change);
    const struct node *node = request->node ?: request->handle->node;
    struct fs_message question = {FS_SET_MODE, .share = node->share, .value = mode};

    snprintf(question.text, sizeof(question.text), "%s", path);
    return channel_ask(request->fs, &question);
}

static struct journal *journal_of(struct fs *fs, const struct node *node)
{
    struct journal *journal = &fs->shares[node->share].journal;

    journal->set_mode = ask_for_mode;

    return journal->cue && !node->held ? journal : NULL;
}

/* These others are what the change itself would have met. */
static int explain(struct fs *fs, const struct node *node, const char *path, int result)
{
    if (result >= 0 || result == -ENOENT || result == -EEXIST || result == -ESTALE ||
        result == -ENAMETOOLONG)
        return result;

    AUTO_FREE char *line = must_format(
        "refused a change to %s in %s, as it could not be undone: %s (--no-undo keeps nothing)",
        path, fs->shares[node->share].root.host,
        result == -EDQUOT ? "this run has reached its --undo-limit" : strerror(-result));
    if (result != -EACCES) { /* which is tried again, with the mode lifted */
        log_limited("%s", line);
        channel_tell_refusal(fs->channel, FS_UNKEPT, line);
    }
    return result;
}

static int locate(struct fs *fs, struct node *directory, const char *name, struct guard_path *path,
                  struct journal_place *place)
{
    int result = node_path(fs, directory, name, path);

    if (result < 0)
        return result;
    *place = (struct journal_place){node_directory(fs, directory), name, guard_path_relative(path)};
    return MIN(place->directory, 0);
}

static int change_name(struct fs_request *request, struct node *directory, const char *name,
                       enum record_kind kind, int source)
{
    struct fs *fs = request->fs;
    struct journal *journal = journal_of(fs, directory);
    struct journal_place at;
    struct guard_path path;

    touch(request, directory, name);

    int result = journal ? locate(fs, directory, name, &path, &at) : 0;
    if (!journal || result < 0)
        return result;
    result = kind == JOURNAL_REMOVED  ? journal_remove(journal, &request->change, at)
             : kind == JOURNAL_LINKED ? journal_link(journal, &request->change, at, source)
                                      : journal_make(journal, &request->change, at);
    return explain(fs, directory, at.path, result);
}

int change_make(struct fs_request *request)
{
    return change_name(request, request->node, request->strings[0], JOURNAL_MADE, -1);
}

int change_link(struct fs_request *request, int source)
{
    return change_name(request, request->node, request->strings[0], JOURNAL_LINKED, source);
}

int change_unlink(struct fs_request *request, struct node *directory, const char *name, int flags)
{
    return change_done(
        request, change_name(request, directory, name, JOURNAL_REMOVED, -1)
                     ?: fs_result(unlinkat(node_directory(request->fs, directory), name, flags)));
}

int change_place(struct fs_request *request, struct node *to_directory, struct journal_place from,
                 struct journal_place to, unsigned flags)
{
    struct journal *journal = journal_of(request->fs, to_directory);

    touch(request, request->node, from.name);
    touch(request, to_directory, to.name);
    if (!journal)
        return 0;
    return explain(request->fs, to_directory, to.path,
                   journal_move(journal, &request->change, from, to, flags));
}

static const char *path_of(struct fs *fs, const struct node *node, struct guard_path *path)
{
    if (node->role == NODE_SINGLE_FILE)
        return paths_name(fs->shares[node->share].root.host);
    return node_path(fs, node, NULL, path) < 0 ? "" : guard_path_relative(path);
}

int change_file(struct fs_request *request, struct node *node, int fd, uint64_t offset,
                uint64_t length)
{
    struct fs *fs = request->fs;
    struct journal *journal = journal_of(fs, node);
    struct guard_path storage;
    struct statx file;

    if (node->held) {
        holding_note_change(request->fs, node);
        sync_note(fs, node);
        return 0;
    }
    touch(request, node, NULL);
    if (!journal || (node->role != NODE_HOST && node->role != NODE_SINGLE_FILE))
        return 0;
    if (fd < 0 && node->role == NODE_HOST && !LIST_EMPTY(&node->handles))
        fd = LIST_FIRST(&node->handles)->fd;
    if (fd < 0) {
        fd_close(&request->fd);
        if ((fd = node_open(fs, node, O_PATH, &file)) < 0)
            return fd;
        request->fd = fd;
    }

    const char *path = path_of(fs, node, &storage);
    int result = journal_alter(journal, &request->change, fd, path);
    /* Someone else may have moved or removed it while it was open. */
    if (node->role == NODE_HOST && journal_has_added(&request->change) &&
        node_stat_by_name(fs, node, &file) < 0)
        journal_drop_path(&request->change);
    if (result == 0 && journal_lacks(&request->change, offset, length)) {
        AUTO_CLOSE int readable = node->role == NODE_HOST ? fs_reopen(fs, fd, node->mode, O_RDONLY)
                                                          : node_open(fs, node, O_RDONLY, &file);

        result = readable < 0 ? readable : journal_keep(&request->change, readable, offset, length);
    }
    return explain(fs, node, path, result);
}

/* A history that is full does not stop it, since it may be for a read. */
int change_lift(struct fs *fs, struct node *node, mode_t mode)
{
    struct journal *journal = journal_of(fs, node);
    struct journal_change change = {0};
    struct guard_path storage;
    struct statx file;
    AUTO_CLOSE int fd = journal ? node_open(fs, node, O_PATH, &file) : -1;

    if (fd >= 0)
        journal_alter(journal, &change, fd, path_of(fs, node, &storage));
    return journal_finish(&change, fs_set_mode(fs, node, mode));
}

int change_done(struct fs_request *request, int result)
{
    return journal_finish(&request->change, result);
}
