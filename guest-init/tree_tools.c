#include "guest-init/tree_tools.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "guest-init/root.h"
#include "proto/json.h"

#define WALK_DESCRIPTORS 16

static const char *type_of(mode_t mode)
{
    if (S_ISREG(mode))
        return "file";
    if (S_ISDIR(mode))
        return "directory";
    return S_ISLNK(mode) ? "link" : "other";
}

/* NULL, with errno, if it cannot be examined. A link is described, and not followed. */
static json_t *describe(int dir, const char *path)
{
    char target[PATH_MAX] = "";
    struct stat file;

    if (fstatat(dir, path, &file, AT_SYMLINK_NOFOLLOW) < 0 ||
        (S_ISLNK(file.st_mode) && readlinkat(dir, path, target, sizeof(target) - 1) < 0))
        return NULL;
    return json_pack("{so ss sI si sI sI sI so?}", "name", json_from_bytes(basename(path)), "type",
                     type_of(file.st_mode), "size", (json_int_t)file.st_size, "mode",
                     file.st_mode & ALLPERMS, "uid", (json_int_t)file.st_uid, "gid",
                     (json_int_t)file.st_gid, "modified", (json_int_t)MAX(file.st_mtime, 0),
                     "target", *target ? json_from_bytes(target) : NULL);
}

static int print(const json_t *value, struct error *err)
{
    if (json_dumpf(value, stdout, JSON_COMPACT | JSON_ENCODE_ANY) < 0 || fflush(stdout) != 0)
        return error_errno(err, "cannot print");
    return 0;
}

static int list(const char *path, struct error *err)
{
    AUTO_CLOSE int dir = open(path, O_PATH | O_DIRECTORY);
    AUTO_POOL struct pool pool = {0};
    json_auto_t *entries = json_array();
    struct texts names = {0};

    if (dir < 0)
        return error_errno(err, "cannot list %s", path);
    if (file_list(&pool, AT_FDCWD, path, &names, err) < 0)
        return -1;
    FOR_EACH (name, names) {
        json_t *entry = describe(dir, name);

        if (entry)
            json_array_append_new(entries, entry);
        else if (errno != ENOENT) /* which one that was removed meanwhile gives */
            return error_errno(err, "cannot examine %s/%s", path, name);
    }
    return print(entries, err);
}

static int examine(const char *path, struct error *err)
{
    json_auto_t *entry = describe(AT_FDCWD, path);

    if (!entry && errno != ENOENT && errno != ENOTDIR)
        return error_errno(err, "cannot examine %s", path);
    return print(entry ?: json_null(), err);
}

static int make_directory(const char *path, struct error *err)
{
    struct stat file;

    if (root_make_dir(AT_FDCWD, path, err) < 0)
        return -1;
    if (stat(path, &file) < 0 || !S_ISDIR(file.st_mode))
        return error_code(err, EEXIST, "cannot make the directory %s", path);
    return 0;
}

static int remove_entry(const char *path, const struct stat *file, int type, struct FTW *place)
{
    (void)file, (void)type, (void)place;
    return remove(path);
}

/* Not file_remove_tree, which keeps to one device: an overlay's files have several. */
static int remove_tree(const char *path, struct error *err)
{
    AUTO_FREE char *trimmed = must_format("%s", path);

    for (char *end = strchr(trimmed, '\0'); end > trimmed && end[-1] == '/';)
        *--end = '\0';
    /* As rm does: the walk would empty these, and only then fail. */
    if (!*trimmed || strcmp(basename(trimmed), ".") == 0 || strcmp(basename(trimmed), "..") == 0)
        return error_code(err, EINVAL, "cannot remove '%s'", path);
    if (nftw(trimmed, remove_entry, WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS) < 0)
        return error_errno(err, "cannot remove %s", path);
    return 0;
}

static int run_on_path(int (*act)(const char *, struct error *), int argc, char **argv)
{
    struct error err;

    return argc != 2 ? TOOL_USAGE : tool_conclude(act(argv[1], &err), &err);
}

int tool_list(int argc, char **argv)
{
    return run_on_path(list, argc, argv);
}

int tool_stat(int argc, char **argv)
{
    return run_on_path(examine, argc, argv);
}

int tool_mkdir(int argc, char **argv)
{
    return run_on_path(make_directory, argc, argv);
}

int tool_remove(int argc, char **argv)
{
    return run_on_path(remove_tree, argc, argv);
}

int tool_rename(int argc, char **argv)
{
    struct error err;

    if (argc != 3)
        return TOOL_USAGE;
    if (rename(argv[1], argv[2]) == 0)
        return 0;
    return tool_conclude(error_errno(&err, "cannot rename %s to %s", argv[1], argv[2]), &err);
}
