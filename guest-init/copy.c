#include "guest-init/copy.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"

static int copy_file(int from, int to, const char *name)
{
    AUTO_CLOSE int source = openat(from, name, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int target = openat(to, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    ssize_t copied;

    while ((copied = sendfile(target, source, NULL, GIB)) > 0)
        continue;
    return (int)copied;
}

static int copy_link(int from, int to, const char *name)
{
    char target[PATH_MAX] = "";

    return readlinkat(from, name, target, sizeof(target) - 1) < 0 ? -1
                                                                  : symlinkat(target, to, name);
}

static int copy_entry(int from, int to, const char *name, struct error *err)
{
    struct stat file;

    if (fstatat(from, name, &file, AT_SYMLINK_NOFOLLOW) < 0)
        return error_errno(err, "%s", name);
    if (!S_ISDIR(file.st_mode) && !S_ISREG(file.st_mode) && !S_ISLNK(file.st_mode))
        return 0;

    int made = S_ISDIR(file.st_mode)   ? mkdirat(to, name, 0700)
               : S_ISREG(file.st_mode) ? copy_file(from, to, name)
                                       : copy_link(from, to, name);
    if (made < 0 || fchownat(to, name, file.st_uid, file.st_gid, AT_SYMLINK_NOFOLLOW) < 0 ||
        (!S_ISLNK(file.st_mode) && fchmodat(to, name, file.st_mode & ALLPERMS, 0) < 0))
        return error_errno(err, "%s", name);
    if (!S_ISDIR(file.st_mode))
        return 0;

    AUTO_CLOSE int source = openat(from, name, O_PATH | O_CLOEXEC);
    AUTO_CLOSE int target = openat(to, name, O_PATH | O_CLOEXEC);
    return copy_entries(source, target, err) < 0 ? error_wrap(err, "%s", name) : 0;
}

int copy_entries(int from, int to, struct error *err)
{
    AUTO_POOL struct pool pool = {0};
    struct texts names = {0};

    if (file_list(&pool, from, ".", &names, err) < 0)
        return -1;
    FOR_EACH (name, names)
        if (copy_entry(from, to, name, err) < 0)
            return -1;
    return 0;
}
