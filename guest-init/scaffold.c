#include "guest-init/scaffold.h"

#include <fcntl.h>
#include <libgen.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "guest-init/root.h"
#include "proto/credentials.h"

/* On the sandbox's disk, beside the overlay's layer: each path that was made, and a NUL. */
#define LEDGER "mount-points"
#define REMOVED "-" /* before a path that is no longer ours */
#define LEDGER_MAX (64 * MIB)
#define GIT_SETTINGS "/etc/gitconfig"
#define GIT_SETTINGS_MAX MIB
#define GIT_INCLUDE "[include]\n\tpath = " CREDENTIALS_GIT_IDENTITY "\n"

static const struct provided {
    const char *directory, *name;
} files[] = {
    [SCAFFOLD_HOSTNAME] = {"/etc", "hostname"},
    [SCAFFOLD_HOSTS] = {"/etc", "hosts"},
    [SCAFFOLD_MACHINE_ID] = {"/etc", "machine-id"},
    [SCAFFOLD_RESOLVER] = {"/etc", "resolv.conf"},
    /* ssh reads this second name too, which leaves the first to the image. */
    [SCAFFOLD_KNOWN_HOSTS] = {"/etc/ssh", "ssh_known_hosts2"},
};

static int open_resolving(int dir, const char *path, int flags, uint64_t resolve)
{
    struct open_how how = {.flags = (unsigned)flags | O_CLOEXEC, .resolve = resolve};

    return (int)syscall(SYS_openat2, dir, path, &how, sizeof(how));
}

/* A failure costs no more than a needless entry in an export. */
static void enter_in_ledger(const char *entry)
{
    AUTO_CLOSE int ledger =
        openat(root_disk(), LEDGER, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);

    fd_write_all(ledger, entry, strlen(entry) + 1);
}

static int make_one(const char *path, bool is_directory)
{
    if ((is_directory ? mkdir(path, 0755) : mknod(path, S_IFREG | 0644, 0)) < 0)
        return errno == EEXIST ? 0 : -1;

    AUTO_FREE char *real = realpath(path, NULL);
    if (real)
        enter_in_ledger(real);
    return 0;
}

int scaffold_make_mount_point(const char *path, bool is_directory, struct error *err)
{
    AUTO_FREE char *copy = must_format("%s", path);

    if (make_one(path, is_directory) == 0)
        return 0;
    if (errno == ENOENT && strchr(path, '/')) {
        if (scaffold_make_mount_point(dirname(copy), true, err) < 0)
            return -1;
        if (make_one(path, is_directory) == 0)
            return 0;
    }
    return error_errno(err, "cannot make %s%s", is_directory ? "the directory " : "", path);
}

/* In place and without O_TRUNC, after which ext4 would write the file out as it is closed. */
static int write_into(int dir, const char *name, const char *content)
{
    AUTO_CLOSE int fd =
        open_resolving(dir, name, O_WRONLY | O_NOFOLLOW | O_NONBLOCK, RESOLVE_NO_XDEV);
    size_t size = strlen(content);
    struct stat old = {0};

    if (fd < 0 && errno == EXDEV)
        return -1;
    if (fstat(fd, &old) < 0 || !S_ISREG(old.st_mode) || old.st_nlink > 1) {
        fd_close(&fd);
        unlinkat(dir, name, 0);
        fd = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    }
    if (fd < 0 || fd_write_all(fd, content, size) < 0)
        return -1;
    return (size_t)old.st_size > size ? ftruncate(fd, (off_t)size) : 0;
}

int scaffold_write(enum scaffold_file file, const char *content, struct error *err)
{
    const struct provided *place = &files[file];
    AUTO_CLOSE int dir = open_resolving(AT_FDCWD, place->directory, O_PATH, RESOLVE_NO_XDEV);

    if (dir < 0 && errno == ENOENT) {
        if (scaffold_make_mount_point(place->directory, true, err) < 0)
            return -1;
        dir = open_resolving(AT_FDCWD, place->directory, O_PATH, RESOLVE_NO_XDEV);
    }
    /* A share has the last word, and a sandbox must start for its full disk to be cleared. */
    if ((dir >= 0 && write_into(dir, place->name, content) == 0) || errno == EXDEV ||
        errno == ENOSPC)
        return 0;
    return error_errno(err, "cannot write %s/%s", place->directory, place->name);
}

void scaffold_include_git_identity(void)
{
    struct error err;
    AUTO_FREE char *old = file_read(AT_FDCWD, GIT_SETTINGS, GIT_SETTINGS_MAX, NULL, &err);

    if (old ? strstr(old, CREDENTIALS_GIT_IDENTITY) != NULL : err.code != ENOENT)
        return;

    AUTO_FREE char *new = must_format(GIT_INCLUDE "%s", old ?: "");
    if (write_into(AT_FDCWD, GIT_SETTINGS ".new", new) == 0)
        rename(GIT_SETTINGS ".new", GIT_SETTINGS);
}

static bool has_gained_only_the_include(int dir, const char *name)
{
    AUTO_CLOSE int image = open_resolving(root_image(), "/etc", O_PATH, RESOLVE_IN_ROOT);
    AUTO_FREE char *old = file_read(image, name, GIT_SETTINGS_MAX, NULL, &(struct error){0});
    AUTO_FREE char *now = file_read(dir, name, GIT_SETTINGS_MAX, NULL, &(struct error){0});
    AUTO_FREE char *expected = must_format(GIT_INCLUDE "%s", old ?: "");

    return now && strcmp(now, expected) == 0;
}

static struct map read_ledger(struct pool *pool)
{
    struct map made = {0};
    size_t size;
    const char *ledger =
        pool_adopt(pool, file_read(root_disk(), LEDGER, LEDGER_MAX, &size, &(struct error){0}));

    for (const char *entry = ledger; ledger && entry < ledger + size; entry += strlen(entry) + 1)
        if (*entry == *REMOVED)
            map_put(pool, &made, entry + strlen(REMOVED), NULL);
        else
            map_put(pool, &made, entry, entry);
    return made;
}

static bool remove_if_empty(const char *path)
{
    struct stat status;

    return lstat(path, &status) == 0 &&
           (S_ISDIR(status.st_mode) || (S_ISREG(status.st_mode) && !status.st_size)) &&
           remove(path) == 0;
}

void scaffold_remove_mount_point(const char *path)
{
    AUTO_POOL struct pool pool = {0};
    struct map made = read_ledger(&pool);
    char *real = pool_adopt(&pool, realpath(path, NULL));

    for (; real && map_get(&made, real) && remove_if_empty(real); real = dirname(real))
        enter_in_ledger(pool_format(&pool, REMOVED "%s", real));
}

static bool is_in_ledger(const char *path)
{
    static struct pool pool;
    static struct map made;
    static bool is_read;

    if (!is_read) {
        made = read_ledger(&pool);
        map_put(&pool, &made, "/lost+found", ""); /* which came with the image's ext4 */
        is_read = true;
    }
    return map_get(&made, path);
}

/* Whether init made it, and the guest has put nothing there since. */
static bool is_unused_mount_point(int dir, const char *name, const char *path)
{
    AUTO_POOL struct pool pool = {0};
    struct texts children = {0};
    struct stat status;

    if (!is_in_ledger(path) || fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    if (!S_ISDIR(status.st_mode))
        return S_ISREG(status.st_mode) && !status.st_size;

    AUTO_CLOSE int inside = openat(dir, name, O_PATH | O_CLOEXEC);
    if (file_list(&pool, dir, name, &children, &(struct error){0}) < 0)
        return false;
    FOR_EACH (child, children) {
        AUTO_CLOSE int source =
            scaffold_locate(inside, child, pool_format(&pool, "%s/%s", path, child));

        if (source >= 0)
            return false;
    }
    return true;
}

static bool is_at(const struct provided *place, const char *path)
{
    size_t length = strlen(place->directory);

    return !strncmp(path, place->directory, length) && path[length] == '/' &&
           !strcmp(path + length + 1, place->name);
}

static int locate_in_image(const struct provided *place)
{
    AUTO_CLOSE int dir = open_resolving(root_image(), place->directory, O_PATH, RESOLVE_IN_ROOT);

    return faccessat(dir, place->name, F_OK, AT_SYMLINK_NOFOLLOW) == 0 ? fd_take(&dir) : -1;
}

int scaffold_locate(int dir, const char *name, const char *path)
{
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        if (is_at(&files[i], path))
            return locate_in_image(&files[i]);
    if (strcmp(path, GIT_SETTINGS) == 0 && has_gained_only_the_include(dir, name))
        return locate_in_image(&(struct provided){"/etc", name});
    return is_unused_mount_point(dir, name, path) ? -1 : dup(dir);
}
