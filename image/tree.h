/*
 * A root filesystem's names and metadata in memory, built up layer by layer. File data is not held
 * here. Paths come from untrusted archives, and are resolved within the tree alone.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct tree_xattr {
    struct tree_xattr *next;
    const char *name; /* lies after the value, in the same allocation */
    size_t size;
    char value[];
};

struct tree_node {
    uint16_t mode;
    uint16_t links; /* names that lead here */
    uint32_t uid, gid;
    uint32_t mtime_ns;
    int64_t mtime;
    uint64_t size;
    uint32_t block; /* the first of its data, which is contiguous; 0 if it has none */
    uint32_t inode; /* 0 until the filesystem is written */
    struct tree_xattr *xattrs;
    union {
        void *entries; /* of a directory: a tsearch(3) tree of struct tree_entry */
        char *target;  /* of a symbolic link */
        dev_t device;
    };
};

struct tree_entry {
    struct tree_node *node;
    uint16_t layer;  /* the last to write this name, or anything below it */
    uint16_t opaque; /* the last to hide what lower layers left below it */
    char name[];
};

struct tree {
    struct tree_entry *root;
    uint16_t layer; /* the one being applied, from 1 */
    size_t entries; /* ever added */
    size_t text;    /* bytes of names, targets and attributes ever added */
};

/* A directory's entries in the order of their names. Free `items`. */
struct tree_listing {
    struct tree_entry **items;
    size_t count;
};

void tree_init(struct tree *tree);
void tree_free(struct tree *tree);

struct tree_node *tree_node_new(mode_t mode);
void tree_node_free(struct tree_node *node);
void tree_node_add_xattr(struct tree_node *node, const char *name, const void *value, size_t size);

/*
 * Gives `node` the name `path`, and owns it from then on, even on failure. Missing parents are
 * made. What had that name is replaced, except that a directory over a directory keeps its content.
 */
int tree_add(struct tree *tree, const char *path, struct tree_node *node, struct error *err);
/* Makes `path` a hard link to `target`, which may be of any layer so far. */
int tree_link(struct tree *tree, const char *path, const char *target, struct error *err);
/* Hides what lower layers put at `name` in `directory`, or in all of it if `name` is NULL. */
int tree_whiteout(struct tree *tree, const char *directory, const char *name, struct error *err);

struct tree_entry *tree_find(const struct tree_node *directory, const char *name);
struct tree_listing tree_list(const struct tree_node *directory);
