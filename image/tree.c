#include "image/tree.h"

#include <limits.h>
#include <search.h>
#include <string.h>
#include <sys/stat.h>

#include "image/limits.h"

#define HARD_LINKS_MAX 65000 /* ext4's limit */
#define SYMLINK_HOPS_MAX 40  /* Linux's limit */

enum purpose {
    TO_WRITE,    /* makes missing directories, and marks the way as this layer's */
    TO_READ,     /* changes nothing */
    TO_WHITEOUT, /* nor follows this layer's own symbolic links: lower layers did not have them */
};

/* A resolution under way. way[depth] is where it stands, and way[0] is the root. */
struct walk {
    struct tree *tree;
    enum purpose purpose;
    unsigned depth, hops;
    struct tree_entry *way[IMAGE_DEPTH_MAX + 1];
};

/* The search trees hold pointers to the entries' names, so that any string serves as a key. */
static struct tree_entry *entry_of(const void *key)
{
    return container_of(key, struct tree_entry, name);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(a, b);
}

struct tree_node *tree_node_new(mode_t mode)
{
    struct tree_node *node = must_alloc(sizeof(*node));

    node->mode = (uint16_t)mode;
    node->links = 1;
    return node;
}

static void free_entry(void *key)
{
    tree_node_free(entry_of(key)->node);
    free(entry_of(key));
}

void tree_node_free(struct tree_node *node)
{
    if (--node->links)
        return;
    if (S_ISDIR(node->mode))
        tdestroy(node->entries, free_entry);
    else if (S_ISLNK(node->mode))
        free(node->target);
    for (struct tree_xattr *xattr = node->xattrs, *next; xattr; xattr = next) {
        next = xattr->next;
        free(xattr);
    }
    free(node);
}

void tree_node_add_xattr(struct tree_node *node, const char *name, const void *value, size_t size)
{
    size_t name_size = strlen(name) + 1;
    struct tree_xattr *xattr = must_alloc(sizeof(*xattr) + size + name_size);

    xattr->name = memcpy(mempcpy(xattr->value, value, size), name, name_size);
    xattr->size = size;
    xattr->next = node->xattrs;
    node->xattrs = xattr;
}

static struct tree_entry *new_entry(const char *name, struct tree_node *node)
{
    size_t size = strlen(name) + 1;
    struct tree_entry *entry =
        must_alloc(MAX(sizeof(*entry), offsetof(struct tree_entry, name) + size));

    memcpy(entry->name, name, size);
    entry->node = node;
    return entry;
}

void tree_init(struct tree *tree)
{
    *tree = (struct tree){.root = new_entry("", tree_node_new(S_IFDIR | 0755))};
}

void tree_free(struct tree *tree)
{
    free_entry(tree->root->name);
}

struct tree_entry *tree_find(const struct tree_node *directory, const char *name)
{
    void **key = tfind(name, &directory->entries, compare_names);

    return key ? entry_of(*key) : NULL;
}

static void list_entry(const void *key, VISIT visit, void *context)
{
    struct tree_listing *listing = context;

    if (visit != postorder && visit != leaf)
        return;
    if (powerof2(listing->count))
        listing->items = must_realloc(listing->items, (2 * listing->count + 1) * sizeof(void *));
    listing->items[listing->count++] = entry_of(*(void *const *)key);
}

struct tree_listing tree_list(const struct tree_node *directory)
{
    struct tree_listing listing = {0};

    twalk_r(directory->entries, list_entry, &listing);
    return listing;
}

static struct tree_entry *insert(struct tree *tree, struct tree_node *directory, const char *name,
                                 struct tree_node *node)
{
    struct tree_entry *entry = new_entry(name, node);

    if (!tsearch(entry->name, &directory->entries, compare_names))
        abort();
    tree->entries++;
    tree->text += strlen(name);
    return entry;
}

static int check_limits(const struct tree *tree, struct error *err)
{
    if (tree->entries > IMAGE_ENTRIES_MAX)
        return error_set(err, "the image has more than the limit of %d files", IMAGE_ENTRIES_MAX);
    if (tree->text > IMAGE_TEXT_MAX)
        return error_set(err, "the image's names and attributes pass the limit of %d MiB",
                         (int)(IMAGE_TEXT_MAX / MIB));
    return 0;
}

/* A symbolic link may climb past the root, and stops there. An archive's own paths may not. */
static int check_path(const char *path, struct error *err)
{
    int depth = 0;

    if (strlen(path) >= PATH_MAX)
        return error_code(err, ENAMETOOLONG, "the path passes the limit of %d bytes", PATH_MAX - 1);
    while (*(path += strspn(path, "/"))) {
        size_t length = strcspn(path, "/");

        if (length > NAME_MAX)
            return error_code(err, ENAMETOOLONG, "a name passes the limit of %d bytes", NAME_MAX);
        if (length == 2 && path[0] == '.' && path[1] == '.')
            depth--;
        else if (length != 1 || path[0] != '.')
            depth++;
        if (depth < 0)
            return error_set(err, "the path escapes the image's root");
        path += length;
    }
    return 0;
}

static int walk_path(struct walk *walk, const char *path, size_t length, struct error *err);

static int follow_link(struct walk *walk, const struct tree_entry *link, struct error *err)
{
    const char *target = link->node->target;

    if (walk->purpose == TO_WHITEOUT && link->layer == walk->tree->layer)
        return error_code(err, ENOTDIR, "%s", link->name);
    if (++walk->hops > SYMLINK_HOPS_MAX)
        return error_code(err, ELOOP, "%s", link->name);
    if (*target == '/')
        walk->depth = 0;
    return walk_path(walk, target, strlen(target), err);
}

static int walk_name(struct walk *walk, const char *name, struct error *err)
{
    struct tree_node *directory = walk->way[walk->depth]->node;

    if (!*name || strcmp(name, ".") == 0)
        return 0;
    if (strcmp(name, "..") == 0) {
        walk->depth -= walk->depth > 0;
        return 0;
    }
    struct tree_entry *entry = tree_find(directory, name);
    if (!entry && walk->purpose != TO_WRITE)
        return error_code(err, ENOENT, "%s", name);
    if (!entry)
        entry = insert(walk->tree, directory, name, tree_node_new(S_IFDIR | 0755));
    if (S_ISLNK(entry->node->mode))
        return follow_link(walk, entry, err);
    if (!S_ISDIR(entry->node->mode))
        return error_code(err, ENOTDIR, "%s", name);
    if (walk->depth == IMAGE_DEPTH_MAX)
        return error_set(err, "directories nest deeper than the limit of %d", IMAGE_DEPTH_MAX);
    if (walk->purpose == TO_WRITE)
        entry->layer = walk->tree->layer;
    walk->way[++walk->depth] = entry;
    return 0;
}

static int walk_path(struct walk *walk, const char *path, size_t length, struct error *err)
{
    for (size_t at = 0; at < length;) {
        char name[NAME_MAX + 1];
        size_t size = MIN(strcspn(path + at, "/"), length - at);

        if (size > NAME_MAX)
            return error_code(err, ENAMETOOLONG, "%.32s", path + at);
        *(char *)mempcpy(name, path + at, size) = '\0';
        if (walk_name(walk, name, err) < 0)
            return -1;
        at += size + 1;
    }
    return 0;
}

/* The directory that the first `length` bytes of `path` lead to. */
static struct tree_entry *resolve(struct tree *tree, enum purpose purpose, const char *path,
                                  size_t length, struct error *err)
{
    struct walk walk; /* not cleared: it is large, and there is one for each file */

    walk.tree = tree;
    walk.purpose = purpose;
    walk.depth = walk.hops = 0;
    walk.way[0] = tree->root;
    if (check_path(path, err) < 0 || walk_path(&walk, path, length, err) < 0)
        return NULL;
    return walk.way[walk.depth];
}

/*
 * Resolves all but the last component, which it copies to `name`. Where the path ends in "." or
 * "..", or is the root, the result is that directory itself and `name` is empty.
 */
static struct tree_entry *resolve_parent(struct tree *tree, enum purpose purpose, const char *path,
                                         char name[NAME_MAX + 1], struct error *err)
{
    size_t end = strlen(path);

    while (end && path[end - 1] == '/')
        end--;
    const char *slash = memrchr(path, '/', end);
    size_t start = slash ? (size_t)(slash + 1 - path) : 0;

    if (end - start <= 2 && strspn(path + start, ".") == end - start)
        start = end;
    *(char *)mempcpy(name, path + start, MIN(end - start, NAME_MAX)) = '\0';
    return resolve(tree, purpose, path, start, err);
}

static void replace(struct tree_entry *entry, struct tree_node *node)
{
    if (S_ISDIR(node->mode) && S_ISDIR(entry->node->mode)) {
        node->entries = entry->node->entries;
        entry->node->entries = NULL;
    }
    tree_node_free(entry->node);
    entry->node = node;
}

int tree_add(struct tree *tree, const char *path, struct tree_node *node, struct error *err)
{
    char name[NAME_MAX + 1];
    struct tree_entry *parent = resolve_parent(tree, TO_WRITE, path, name, err);

    if (!parent || (!*name && !S_ISDIR(node->mode))) {
        tree_node_free(node);
        return parent ? error_set(err, "only a directory can have this name") : -1;
    }
    for (const struct tree_xattr *xattr = node->xattrs; xattr; xattr = xattr->next)
        tree->text += sizeof(*xattr) + strlen(xattr->name) + xattr->size;
    if (S_ISLNK(node->mode))
        tree->text += node->size;

    struct tree_entry *entry = *name ? tree_find(parent->node, name) : parent;
    if (entry)
        replace(entry, node);
    else
        entry = insert(tree, parent->node, name, node);
    entry->layer = tree->layer;
    return check_limits(tree, err);
}

int tree_link(struct tree *tree, const char *path, const char *target, struct error *err)
{
    char name[NAME_MAX + 1];
    struct tree_entry *parent = resolve_parent(tree, TO_READ, target, name, err);

    if (!parent)
        return error_wrap(err, "hard link to %.256s", target);
    struct tree_entry *entry = tree_find(parent->node, name);
    if (!entry || S_ISDIR(entry->node->mode))
        return error_code(err, entry ? EISDIR : ENOENT, "hard link to %.256s", target);
    if (entry->node->links == HARD_LINKS_MAX)
        return error_code(err, EMLINK, "hard link to %.256s", target);
    entry->node->links++;
    return tree_add(tree, path, entry->node, err);
}

static void hide_below(struct tree *tree, struct tree_entry *directory);

static void hide(struct tree *tree, struct tree_node *directory, struct tree_entry *entry)
{
    if (entry->layer < tree->layer) {
        tdelete(entry->name, &directory->entries, compare_names);
        free_entry(entry->name);
    } else if (S_ISDIR(entry->node->mode)) {
        hide_below(tree, entry);
    }
}

static void hide_below(struct tree *tree, struct tree_entry *directory)
{
    if (directory->opaque == tree->layer) /* or a repeated marker would take quadratic time */
        return;
    directory->opaque = tree->layer;

    struct tree_listing listing = tree_list(directory->node);
    for (size_t i = 0; i < listing.count; i++)
        hide(tree, directory->node, listing.items[i]);
    free(listing.items);
}

int tree_whiteout(struct tree *tree, const char *directory, const char *name, struct error *err)
{
    struct tree_entry *parent = resolve(tree, TO_WHITEOUT, directory, strlen(directory), err);
    struct tree_entry *entry;

    if (!parent)
        return err->code == ENOENT || err->code == ENOTDIR ? 0 : -1;
    if (!name)
        hide_below(tree, parent);
    else if ((entry = tree_find(parent->node, name)))
        hide(tree, parent->node, entry);
    return 0;
}
