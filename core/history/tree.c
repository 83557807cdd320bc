#include "core/history/tree.h"

#include <fcntl.h>
#include <inttypes.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/paths.h"

static void complain(struct tree *tree, int code, const char *path)
{
    if (!*tree->trouble.text)
        error_format(&tree->trouble, code, "cannot read %s/%s", tree->root.host, path);
}

static void pass_over(struct tree *tree, const char *path)
{
    if (!map_get(&tree->is_too_long, path))
        APPEND(tree->pool, &tree->too_long, path);
    map_put(tree->pool, &tree->is_too_long, path, path);
}

void tree_forget_place(struct tree *tree)
{
    tree->parent_path = NULL;
    fd_close(&tree->parent);
}

struct journal_place tree_place(struct tree *tree, const char *path)
{
    const char *slash = strrchr(path, '/');
    size_t length = slash ? (size_t)(slash - path) : 0;
    struct guard_path parent;

    if (strlen(tree->root.host) + strlen(path) + 1 >= sizeof(parent.text))
        return (struct journal_place){-ENAMETOOLONG, paths_name(path), path};
    if (!slash) /* "." would take the right to search the top */
        return (struct journal_place){tree->root.fd, strcmp(path, ".") == 0 ? "" : path, path};
    if (!tree->parent_path || strncmp(tree->parent_path, path, length) != 0 ||
        tree->parent_path[length]) {
        const char *directory = pool_format(tree->pool, "%.*s", (int)length, path);

        tree_forget_place(tree);

        int fd = guard_path_init(&parent, &tree->root, directory)
                     ?: guard_path_open(&parent, O_PATH | O_DIRECTORY);
        if (fd < 0)
            return (struct journal_place){fd, slash + 1, path};
        tree->parent = fd;
        tree->parent_path = directory;
    }
    return (struct journal_place){tree->parent, slash + 1, path};
}

int tree_open_place(struct tree *tree, const char *path)
{
    struct journal_place at = tree_place(tree, path);

    if (at.directory < 0)
        return at.directory;

    int fd = *at.name ? openat(at.directory, at.name, O_PATH | O_NOFOLLOW | O_CLOEXEC)
                      : fcntl(at.directory, F_DUPFD_CLOEXEC, 0);
    return fd < 0 ? -errno : fd;
}

/* It is in the journal, so that what a killed undo has opened up can be closed again. */
static int lift(struct tree *tree, int fd, const char *path, mode_t mode)
{
    struct journal_change change = {0};

    if (tree->journal)
        journal_alter(tree->journal, &change, fd, path);
    return journal_finish(&change, chmod(fd_path(fd).text, mode & ALLPERMS));
}

static int set_mode(struct tree *tree, const char *path, mode_t mode)
{
    AUTO_CLOSE int fd = tree_open_place(tree, path);

    return fd < 0 ? fd : lift(tree, fd, path, mode);
}

int tree_open_kept(const char *path)
{
    if (!path)
        return -ENODATA;

    /* The file server can put a link in the place of its run's directory. */
    AUTO_FREE char *run = must_format("%.*s", (int)(strrchr(path, '/') - path), path);
    AUTO_CLOSE int directory = open(run, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    int fd =
        directory < 0 ? -1 : openat(directory, paths_name(path), O_PATH | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

int tree_open_file(struct tree *tree, const char *path, const char *kept, int access)
{
    AUTO_CLOSE int handle = path ? tree_open_place(tree, path) : tree_open_kept(kept);
    struct fd_path link = fd_path(handle);
    struct stat file;

    if (handle < 0 || fstat(handle, &file) < 0 || !S_ISREG(file.st_mode))
        return handle < 0 ? handle : -ESTALE;

    int fd = open(link.text, access | O_NONBLOCK | O_CLOEXEC);
    if (fd >= 0 || errno != EACCES ||
        lift(tree, handle, path ?: "", file.st_mode | S_IRUSR | S_IWUSR) < 0)
        return fd < 0 ? -errno : fd;
    fd = open(link.text, access | O_NONBLOCK | O_CLOEXEC);
    fd = fd < 0 ? -errno : fd;
    lift(tree, handle, path ?: "", file.st_mode);
    return fd;
}

struct tree_file *tree_by_id(struct tree *tree, uint64_t id)
{
    char key[17];

    snprintf(key, sizeof(key), "%" PRIx64, id);
    return (struct tree_file *)map_get(&tree->by_id, key);
}

void tree_set_id(struct tree *tree, uint64_t id, struct tree_file *file)
{
    map_put(tree->pool, &tree->by_id, pool_format(tree->pool, "%" PRIx64, id), file);
}

struct tree_file *tree_real(struct tree *tree, const char *path)
{
    struct tree_file *file = (struct tree_file *)map_get(&tree->by_path, path);
    struct stamp stamp;
    uint64_t id;

    if (file)
        return file;

    struct journal_place at = tree_place(tree, path);
    int result = at.directory < 0 ? at.directory : stamp_take(at.directory, at.name, &stamp, &id);
    if (result == -ENAMETOOLONG)
        pass_over(tree, path);
    else if (result < 0 && result != -ENOENT && result != -ENOTDIR)
        complain(tree, -result, path);
    if (result < 0)
        return NULL;
    /* Another of its names may be known, or its link in the history. */
    if (S_ISDIR(stamp.mode) || !(file = tree_by_id(tree, id)) || (file->real && stamp.links == 1))
        file = pool_alloc(tree->pool, sizeof(*file));
    if (!file->real) {
        if (!file->patches.count)
            file->stamp = stamp;
        file->real = file->home = path;
        file->found = stamp;
        file->id = id;
        file->is_shared |= !S_ISDIR(stamp.mode) && stamp.links > 1;
    }
    if (!S_ISDIR(stamp.mode))
        tree_set_id(tree, id, file);
    else if ((file->is_lifted = (stamp.mode & tree->needs) != tree->needs &&
                                set_mode(tree, path, stamp.mode | tree->needs) == 0))
        APPEND(tree->pool, &tree->lifted, file);
    map_put(tree->pool, &tree->by_path, path, file);
    return file;
}

int tree_open(struct tree *tree, struct pool *pool, const char *root, struct journal *journal,
              struct error *err)
{
    *tree = (struct tree){pool,
                          {open(root, O_PATH | O_DIRECTORY | O_CLOEXEC), root, .guest = root},
                          journal,
                          S_IRUSR | S_IXUSR | (journal ? S_IWUSR : 0),
                          .parent = -1};
    if (tree->root.fd < 0 || !(tree->top = tree_real(tree, ".")))
        return error_errno(err, "cannot open %s", root);
    return 0;
}

void tree_lower(struct tree *tree, size_t count)
{
    tree_forget_place(tree);
    while (tree->lifted.count > count) {
        const struct tree_file *directory = tree->lifted.items[--tree->lifted.count];

        if (!directory->is_restored)
            set_mode(tree, directory->real, directory->found.mode);
    }
    tree_forget_place(tree);
}

void tree_close(struct tree *tree)
{
    if (!tree->pool)
        return;
    tree_lower(tree, 0);
    fd_close(&tree->root.fd);
}

const char *tree_join(struct tree *tree, const char *directory, const char *name)
{
    return strcmp(directory, ".") == 0 ? pool_format(tree->pool, "%s", name)
                                       : pool_format(tree->pool, "%s/%s", directory, name);
}

struct tree_name *tree_child(struct tree *tree, struct tree_file *directory, const char *text)
{
    struct tree_name *name = (struct tree_name *)map_get(&directory->by_name, text);

    if (name)
        return name;
    name = POOL_COPY(tree->pool, (struct tree_name){.text = pool_format(tree->pool, "%s", text)});
    if (directory->real)
        name->file = tree_real(tree, tree_join(tree, directory->real, text));
    map_put(tree->pool, &directory->by_name, name->text, name);
    APPEND(tree->pool, &directory->names, name);
    return name;
}

struct tree_name *tree_name(struct tree *tree, const char *path, bool makes)
{
    AUTO_FREE char *copy = must_format("%s", path);
    struct tree_file *directory = tree->top;

    for (char *rest = copy;;) {
        struct tree_name *name = tree_child(tree, directory, strsep(&rest, "/"));

        if (!rest)
            return name;
        if (!name->file && makes)
            name->file = POOL_COPY(
                tree->pool, (struct tree_file){.stamp = {.modified.tv_nsec = UTIME_OMIT,
                                                         .mode = directory->stamp.mode | S_IRWXU}});
        if (!tree_is_directory(name->file))
            return NULL;
        directory = name->file;
    }
}

struct texts tree_list_real(struct tree *tree, const char *path)
{
    AUTO_CLOSE int fd = tree_open_place(tree, path);
    struct texts names = {0};
    struct error err;

    if (fd < 0 || file_list(tree->pool, fd, ".", &names, &err) < 0)
        complain(tree, fd < 0 ? -fd : err.code, path);
    return names;
}

void tree_list(struct tree *tree, struct tree_file *directory)
{
    if (directory->is_listed || !directory->real)
        return;

    struct texts names = tree_list_real(tree, directory->real);
    directory->is_listed = true;
    FOR_EACH (name, names)
        tree_child(tree, directory, name);
}

bool tree_is_altered(const struct tree_file *file)
{
    FOR_EACH (patch, file->patches)
        if (patch->ranges.count)
            return true;
    return file->stamp.mode != file->found.mode || !stamp_equals(&file->stamp, &file->found);
}
