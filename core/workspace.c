#include "core/workspace.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/paths.h"

/* clang-format off */
const struct shape refusal_shape = SHAPE(refusal,
    MEMBER(refusal, path, "path", 0),
    MEMBER(refusal, reason, "reason", 0));
/* clang-format on */

static bool is_locked(int directory, const char *name)
{
    struct flock lock = {.l_type = F_WRLCK};
    struct stat file;

    if (fstatat(directory, name, &file, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(file.st_mode))
        return false;

    AUTO_CLOSE int fd = openat(directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return (fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK) ||
           (flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK);
}

bool workspace_file_is_in_use(int directory, const char *name)
{
    const char *suffix = strrchr(name, '-');

    if (suffix &&
        (!strcmp(suffix, "-wal") || !strcmp(suffix, "-shm") || !strcmp(suffix, "-journal"))) {
        AUTO_FREE char *database = must_format("%.*s", (int)(suffix - name), name);

        if (is_locked(directory, database))
            return true;
    }
    return is_locked(directory, name);
}

bool workspace_is_path(const char *operand)
{
    return strchr(operand, '/') || strcmp(operand, ".") == 0 || strcmp(operand, "..") == 0;
}

const char *workspace_locate(struct pool *pool, const char *root, const char *given)
{
    const char *here = pool_adopt(pool, getcwd(NULL, 0));
    char *joined = pool_format(pool, "%s/%s",
                               *given == '/'                         ? ""
                               : here && paths_is_within(here, root) ? here
                                                                     : root,
                               given);
    char *wanted = pool_alloc(pool, strlen(joined) + 1);

    for (char *rest = joined, *part; (part = strsep(&rest, "/"));)
        if (strcmp(part, "..") == 0 && *wanted)
            *strrchr(wanted, '/') = '\0';
        else if (*part && strcmp(part, ".") != 0)
            sprintf(wanted + strlen(wanted), "/%s", part);
    return wanted;
}
