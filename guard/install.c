/* Putting a judged file in place. What lands is the copy that was judged, and never the original.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/fd.h"
#include "guard/private.h"

int install_content(int directory, const char *name, struct guard_content content,
                    const struct stat *original, unsigned flags)
{
    const struct timespec times[] = {original->st_atim, original->st_mtim};
    char draft[32];
    unsigned long salt = 0;

    if (getrandom(&salt, sizeof(salt), 0) < 0)
        return -errno;
    snprintf(draft, sizeof(draft), "agentvm-%016lx.lock", salt); /* git passes over a *.lock */

    AUTO_CLOSE int fd = openat(directory, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                               original->st_mode & ACCESSPERMS);
    if (fd < 0)
        return -errno;
    if (fd_write_all(fd, content.bytes, content.size) == 0 && futimens(fd, times) == 0 &&
        renameat2(directory, draft, directory, name, flags) == 0)
        return 0;

    int result = -errno;
    unlinkat(directory, draft, 0);
    return result;
}

static int open_parent(const struct guard_path *path)
{
    struct guard_path parent;

    path_parent(path, &parent);
    return guard_path_open(&parent, O_PATH | O_DIRECTORY);
}

int guard_install(enum guard_kind kind, const struct guard_path *from, const struct guard_path *to,
                  unsigned flags)
{
    AUTO_CLOSE int source = open_parent(from);
    AUTO_CLOSE int target = open_parent(to);
    struct guard_content before = {"", 0}, after = {0};
    struct stat file;

    if (source < 0 || target < 0)
        return MIN(source, target);
    if (!strcmp(from->text, to->text))
        return 0;

    int result = path_stat(from, &file) ?: path_read(source, path_name(from), O_NOFOLLOW, &after);
    if (result < 0)
        return result;

    bool has_before =
        kind != GUARD_INDEX && path_read(target, path_name(to), O_NOFOLLOW, &before) == 0;
    guard_amend(kind, to, before, &after);
    result = guard_judge(kind, to, before, after)
                 ?: install_content(target, path_name(to), after, &file, flags);
    if (result == 0 && unlinkat(source, path_name(from), 0) < 0)
        result = -errno;
    free(after.bytes);
    if (has_before)
        free(before.bytes);
    return result;
}
