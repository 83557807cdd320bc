/*
 * Shares that change while the guest runs. One that is taken away keeps its place in the table, and
 * answers nothing. A mount follows its path when the host removes the directory and makes another,
 * as a build does with its output: the guest keeps the same node for the top.
 */
#include <fcntl.h>
#include <libgen.h>

#include "base/fd.h"
#include "devices/fs/server.h"

/* A lost mount is looked for after a quarter of the time for which it has been lost, or this. */
#define LOOK_PAUSE_MIN_NS (50 * NS_PER_MS)

static void let_go_of_directory(struct fs *fs, struct fs_share *share)
{
    fs_cache_clear(fs);
    fs->retry.node_id = 0;
    fd_close(&fs->retry.fd);
    fd_close(&share->root.fd);
    held_close(&share->store);
    fd_close(&share->owners);
    share->store_watch = 0;
    share->lost_ns = 0;
}

/* Its journal stays open, for a write that may be under way. */
void mounts_remove(struct fs *fs, struct fs_share *share)
{
    share->is_gone = true;
    locks_release(fs, share);
    fs_release_files(fs, share);
    for (uint32_t i = 1; i < fs->nodes.end; i++) {
        struct node *node = fs->nodes.slots[i].item;

        if (node && &fs->shares[node->share] == share)
            watch_remove(fs, node);
    }
    let_go_of_directory(fs, share);
}

int mounts_renew(struct fs *fs, struct fs_share *share, int fd, const struct statx *file)
{
    watch_remove(fs, share->node);
    let_go_of_directory(fs, share);
    journal_close(&share->journal);
    fd_close(&share->journal.runs);
    share->journal = (struct journal){.runs = -1};
    share->root.fd = fd;
    share->node->surveyed = 0;
    share->node->is_owner_known = share->node->has_owner = false;
    return fd < 0 ? 0 : node_become(fs, share->node, file, false);
}

static bool is_in_place(const struct fs *fs, const struct fs_share *share, bool *is_replaced)
{
    struct statx named;

    *is_replaced = fs_stat(AT_FDCWD, share->root.host, &named) == 0 && S_ISDIR(named.stx_mode);
    return *is_replaced && node_is(fs, share->node, &named);
}

/* The guest may be working in one that was only moved. The supervisor checks all this too. */
static bool may_renew(const struct fs_share *share)
{
    struct statx held;

    return !share->journal.under_way &&
           (share->read_only || (fs_stat(share->root.fd, "", &held) == 0 && !held.stx_nlink));
}

/* The supervisor opens it by name in a directory that it holds. */
static void follow_file(struct fs *fs, struct fs_share *share)
{
    AUTO_FREE char *path = must_format("%s", share->root.host);
    struct statx directory;

    if (share->journal.under_way || fs_stat(AT_FDCWD, dirname(path), &directory) < 0 ||
        directory.stx_ino == share->directory_number)
        return;
    share->directory_number = directory.stx_ino;
    channel_renew(fs, (unsigned)(share - fs->shares));
}

void mounts_follow(struct fs *fs, struct fs_share *share)
{
    bool is_replaced, was_lost = share->lost_ns;

    if (!share->follows_path || share->is_gone)
        return;
    if (share->node->role == NODE_SINGLE_FILE)
        return follow_file(fs, share);

    bool is_there = is_in_place(fs, share, &is_replaced);
    if (is_there && !was_lost)
        return;
    if (!is_there && is_replaced && may_renew(share)) {
        channel_renew(fs, (unsigned)(share - fs->shares));
        is_there = is_in_place(fs, share, &is_replaced);
    }
    if (is_there) {
        share->lost_ns = 0;
        return watch_report_found(fs, share->node);
    }

    uint64_t now = clock_ns();
    if (!was_lost) {
        share->lost_ns = now;
        watch_report_lost(fs, share->node);
    }
    share->next_look_ns = now + MAX((now - share->lost_ns) / 4, LOOK_PAUSE_MIN_NS);
    fs->next_look_ns = MIN(fs->next_look_ns, share->next_look_ns);
}

void mounts_look_soon(struct fs *fs, struct fs_share *share)
{
    share->next_look_ns = 0;
    fs->next_look_ns = 0;
}

void mounts_look(struct fs *fs)
{
    if (fs->next_look_ns == LOOP_NO_DEADLINE || clock_ns() < fs->next_look_ns)
        return;
    fs->next_look_ns = LOOP_NO_DEADLINE;
    for (struct fs_share *share = fs->shares; share < fs->shares + fs->share_count; share++) {
        if (share->next_look_ns <= clock_ns()) {
            share->next_look_ns = LOOP_NO_DEADLINE;
            mounts_follow(fs, share);
        }
        fs->next_look_ns = MIN(fs->next_look_ns, share->next_look_ns);
    }
}
