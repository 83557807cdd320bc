/*
 * What the guest knows of the host's files. A node is an identity and the last name that led to
 * it, and holds no descriptor, so a tree of any size costs only memory. Each use goes by the name
 * and then checks the identity. If that fails the answer is ESTALE, on which the guest's kernel
 * walks its path again: this is what makes one name enough for a file with several.
 *
 * Results are negative errnos.
 */
#pragma once

#include <sys/queue.h>

#include "base/hash_table.h"
#include "devices/fs/table.h"
#include "guard/guard.h"

#define FS_NODES_MAX (1U << 22) /* what a guest with 4 GiB of memory could hold, and no more */
#define FS_DEVICES_MAX 4096     /* host filesystems, btrfs subvolumes included */

struct fs;

enum node_role {
    NODE_HOST,        /* an ordinary part of a shared directory */
    NODE_ROOT,        /* the directory that lists the shares */
    NODE_SINGLE_FILE, /* a share that is whatever file its path names just now */
    NODE_MOUNT_POINT, /* an empty directory for the guest to mount on */
};

struct node {
    uint64_t id;
    struct hash_link inode; /* the key is the host's inode number */
    struct node *parent;    /* NULL for a root, and for a node that has lost its name */
    char *name;
    struct watch *watch;
    LIST_HEAD(, handle) handles;
    uint64_t shown;    /* the inode number that the guest has, which a copy keeps */
    uint64_t lookups;  /* the guest's references */
    uint32_t holders;  /* ours: children, handles, locks, syncs, and the share whose root it is */
    uint32_t birth;    /* tells it from a later file with the same number */
    uint32_t version;  /* of the content that the guest may have cached, or 0 */
    uint32_t surveyed; /* the round in which the guard last looked for a repository here */
    uint32_t uid, gid; /* if it `has_owner` */
    uint16_t device, mode;
    uint16_t cache_slot; /* of a directory's descriptor, or 0 */
    uint8_t share;
    uint8_t role : 2;
    bool indexed : 1;
    bool held : 1;    /* its file is in the store of held changes */
    bool covered : 1; /* the host still has it, under a name that the guest has removed */
    bool is_listed_by_hash : 1;
    bool removed : 1; /* by the guest, which took its last link */
    bool moved : 1;   /* by the host, since the guest last looked it up */
    bool is_owner_known : 1;
    bool has_owner : 1; /* other than the sandbox's user: see chown.c */
    bool unsynced : 1;
    bool filesystem_unsynced : 1; /* on the highest node of that filesystem */
};

/* What has been found at a name. */
struct fs_entry {
    struct node *directory;
    const char *name; /* NULL if it has none */
    int fd;           /* the directory in its layer, as node_directory's */
    bool held;
    struct statx file;
};

/* Makes a node that stays for good. `file` is NULL unless the role is NODE_HOST. */
struct node *node_make_root(struct fs *fs, enum node_role role, unsigned share,
                            const struct statx *file);
/* The node for what has just been found. It counts a lookup. */
int node_meet(struct fs *fs, const struct fs_entry *entry, struct node **node);
struct node *node_find_at(struct fs *fs, const struct fs_entry *entry);
/* From now on the node stands for that file. */
int node_become(struct fs *fs, struct node *node, const struct statx *file, bool held);
struct node *node_find(struct fs *fs, unsigned share, const struct statx *file);
uint32_t node_version(const struct statx *file);
bool node_is(const struct fs *fs, const struct node *node, const struct statx *file);

/* Gives 1 if the name is a new one. */
int node_rename(struct fs *fs, struct node *node, struct node *directory, const char *name);
/* It is there no longer; or only for the guest, if `is_held_back`. */
void node_unlinked(struct fs *fs, const struct fs_entry *entry, bool is_held_back);

/*
 * For an open, which must see all that the host has done: ESTALE, once, if the guest may have come
 * by a path that is no longer the node's.
 */
int node_confirm(struct fs *fs, struct node *node);

void node_forget(struct fs *fs, struct node *node, uint64_t lookups);
void node_drop_holder(struct fs *fs, struct node *node);

/* Our short number for a filesystem of the host. */
int node_device_index(struct fs *fs, uint64_t number);
/* The host's number, changed for files of all but the first filesystem so that none repeats. */
uint64_t node_inode_number(unsigned device, uint64_t host_number);

/* The path of `name` in `node`, or of `node` if `name` is NULL. */
int node_path(const struct fs *fs, const struct node *node, const char *name,
              struct guard_path *path);

/* resolve.c: from nodes to descriptors. No link is ever followed. */

/* An O_PATH descriptor that stays the cache's, and is good until the second call after this one. */
int node_directory(struct fs *fs, struct node *node);
/* The same in the store, or on the host, whichever the node itself is in. -ENOENT if it has none.
 */
int node_layer(struct fs *fs, struct node *node, bool held);
/* With O_PATH, whatever that layer has at the node's path. */
int node_open_path(struct fs *fs, const struct node *node, bool held);
/* `flags` is O_PATH, or an access mode for a regular file or a directory. Fills `file`. */
int node_open(struct fs *fs, struct node *node, int flags, struct statx *file);
int node_stat_by_name(struct fs *fs, struct node *node, struct statx *file);
int node_stat(struct fs *fs, struct node *node, struct statx *file);

/* `name` in `directory`, or that descriptor's own file if `name` is empty. */
int fs_stat(int directory, const char *name, struct statx *file);
/* Opens the file behind an O_PATH descriptor, if it is a regular one or a directory. */
int fs_reopen(struct fs *fs, int fd, mode_t mode, int flags);

/* What is cached from now on is dropped within half a second. */
void fs_cache_begin(struct fs *fs);
void fs_cache_drop(struct fs *fs, struct node *node);
/* Only its directory in the other layer. `node` may be NULL. */
void fs_cache_drop_other(struct fs *fs, const struct node *node);
void fs_cache_clear(struct fs *fs);
