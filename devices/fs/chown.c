/*
 * Owners that only the guest sees. A file shows as the sandbox's user's, unless the guest has given
 * it to another user, or another user has made it. On the host it stays the user's.
 *
 * The exceptions are kept by inode, in a sparse hash table beside the share's held changes. So they
 * follow renames and links, and outlast the sandbox. A share that has none has no table, and pays
 * nothing. One with no store keeps them only for as long as it has the node.
 */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "devices/fs/server.h"

#define BUCKETS 262139 /* a prime, as inode numbers come in runs a power of two apart */
#define BUCKET_SIZE 8  /* a ninth file takes the place of the oldest */

struct record {
    uint32_t inode; /* tells the files of one bucket apart. 0 if the record is free */
    uint32_t birth; /* tells it from a later file with the same number */
    uint32_t uid, gid;
};

struct bucket {
    struct record records[BUCKET_SIZE]; /* the newest first */
};

static int open_table(const struct fs_share *share, int flags)
{
    return fs_result(
        openat(share->store.top, HELD_OWNERS, flags | O_RDWR | O_NOFOLLOW | O_CLOEXEC, 0600));
}

void chown_open(struct fs_share *share)
{
    int table = open_table(share, 0);

    share->owners = MAX(table, -1);
}

/* The number of the share's own filesystem is left out, as it may differ after a reboot. */
static struct record key_of(const struct fs *fs, const struct node *node, const struct statx *file)
{
    bool is_elsewhere = node->device != fs->shares[node->share].node->device;
    uint64_t inode = hash_mix(hash_mix(1, is_elsewhere ? fs->devices[node->device] : 0),
                              file->stx_ino / BUCKETS);
    uint64_t birth = hash_mix((uint64_t)file->stx_btime.tv_sec << 32, file->stx_btime.tv_nsec);

    return (struct record){(uint32_t)(inode >> 32) | 1,
                           .birth = file->stx_mask & STATX_BTIME ? (uint32_t)(birth >> 32) : 0};
}

static off_t place_of(const struct statx *file)
{
    return (off_t)(file->stx_ino % BUCKETS * sizeof(struct bucket));
}

/* Gives the index of the record for that inode number, or else the last. */
static unsigned read_bucket(int table, const struct statx *file, struct record key,
                            struct bucket *bucket)
{
    unsigned index = 0;

    *bucket = (struct bucket){0};
    if (pread(table, bucket, sizeof(*bucket), place_of(file)) < 0)
        *bucket = (struct bucket){0};
    while (index < BUCKET_SIZE - 1 && bucket->records[index].inode != key.inode)
        index++;
    return index;
}

void chown_recall(struct fs *fs, struct node *node, const struct statx *file)
{
    int table = fs->shares[node->share].owners;
    struct bucket bucket;

    if (table < 0 || node->is_owner_known || node->role != NODE_HOST)
        return;

    struct record key = key_of(fs, node, file);
    const struct record *record = &bucket.records[read_bucket(table, file, key, &bucket)];
    node->is_owner_known = true;
    node->has_owner = record->inode == key.inode && record->birth == key.birth;
    node->uid = record->uid;
    node->gid = record->gid;
}

int chown_remember(struct fs *fs, const struct node *node, const struct statx *file)
{
    struct fs_share *share = &fs->shares[node->share];
    struct bucket bucket;

    if (share->store.top < 0 || (share->owners < 0 && !node->has_owner))
        return 0;
    if (share->owners < 0 && (share->owners = open_table(share, O_CREAT)) < 0)
        return share->owners;

    struct record record = key_of(fs, node, file), *records = bucket.records;
    unsigned index = read_bucket(share->owners, file, record, &bucket);
    if (node->has_owner) {
        record.uid = node->uid;
        record.gid = node->gid;
        memmove(records + 1, records, index * sizeof(record));
        records[0] = record;
    } else if (records[index].inode == record.inode) {
        memmove(records + index, records + index + 1, (BUCKET_SIZE - 1 - index) * sizeof(record));
        records[BUCKET_SIZE - 1] = (struct record){0};
    } else {
        return 0;
    }
    sync_note_filesystem(fs, share->store_node);
    return pwrite(share->owners, &bucket, sizeof(bucket), place_of(file)) < 0 ? -errno : 0;
}

static int give(struct fs *fs, struct node *node, const struct statx *file, uint32_t uid,
                uint32_t gid)
{
    node->is_owner_known = true;
    node->has_owner = uid != fs->uid || gid != fs->gid;
    node->uid = uid;
    node->gid = gid;
    return chown_remember(fs, node, file);
}

int chown_set(struct fs *fs, struct node *node, const struct fuse_setattr_in *in)
{
    struct statx file;
    int result = fs->shares[node->share].read_only ? -EROFS : node_stat(fs, node, &file);

    if (result < 0)
        return result;
    chown_recall(fs, node, &file);
    return give(fs, node, &file, in->valid & FATTR_UID ? in->uid : node_uid(fs, node),
                in->valid & FATTR_GID ? in->gid : node_gid(fs, node));
}

/* What root makes is the user's, or `sudo` and `cp` would leave files that the user cannot change.
 */
void chown_made(struct fs_request *request, const struct statx *file, struct fuse_entry_out *entry)
{
    struct fs *fs = request->fs;
    const struct fuse_in_header *caller = &request->header;
    bool is_another = caller->uid && caller->uid != fs->uid;

    if (fs->is_exact || caller->opcode == FUSE_LINK ||
        (!is_another && fs->shares[request->node->share].owners < 0))
        return;
    entry->attr.uid = is_another ? caller->uid : fs->uid;
    entry->attr.gid = is_another ? caller->gid : fs->gid;
    give(fs, id_table_find(&fs->nodes, entry->nodeid), file, entry->attr.uid, entry->attr.gid);
}
