/*
 * All clones share what the guest has cached at its ready point, and pay only for what they touch.
 * So it is cheap to cache more than any one command needs.
 */
#include "guest-init/preload.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"

#define PRELOAD_MAX (8 * MIB) /* of all files together */
#define ENTRIES_MAX 2048      /* of each directory */

/* The loaders and C libraries of glibc and musl, the shells, and what they open. */
static const char *const files[] = {
    "etc/passwd",
    "etc/group",
    "etc/ld.so.cache",
    "lib64/ld-linux-x86-64.so.2",
    "lib/x86_64-linux-gnu/libc.so.6",
    "lib64/libc.so.6",
    "lib/ld-musl-x86_64.so.1",
    "bin/sh",
    "usr/bin/env",
    "usr/share/locale/locale.alias",
    "usr/lib/x86_64-linux-gnu/gconv/gconv-modules.cache",
    "usr/lib/locale/C.utf8/LC_MESSAGES/SYS_LC_MESSAGES",
    "bin/bash",
    "lib/x86_64-linux-gnu/libtinfo.so.6",
};
static const char locale[] = "usr/lib/locale/C.utf8";

/* Where commands and mount points are looked up. */
static const char *const directories[] = {
    ".", "etc", "var/lib", "usr/local/sbin", "usr/local/bin", "usr/sbin", "usr/bin", "bin",
};

static size_t room; /* what is left of PRELOAD_MAX */

static int open_inside(int root, const char *path, int flags)
{
    struct open_how how = {.flags = (unsigned)flags | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};

    return (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
}

/* An image may have a device or a FIFO at any path, so only a regular file is opened. */
static void map_file(int root, const char *path)
{
    AUTO_CLOSE int found = open_inside(root, path, O_PATH);
    struct stat file;

    if (fstat(found, &file) < 0 || !S_ISREG(file.st_mode) || (size_t)file.st_size > room)
        return;
    room -= (size_t)file.st_size;

    AUTO_CLOSE int fd = open_inside(root, path, O_RDONLY);
    void *content = mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, fd, 0);
    if (content != MAP_FAILED)
        munmap(content, (size_t)file.st_size);
}

static void look_up(int directory, const char *name)
{
    fstatat(directory, name, &(struct stat){0}, AT_SYMLINK_NOFOLLOW);
}

static void visit_entries(int root, const char *path, void (*visit)(int, const char *))
{
    DIR *directory = fdopendir(open_inside(root, path, O_RDONLY | O_DIRECTORY));
    const struct dirent *entry;

    if (!directory)
        return;
    for (int count = 0; count < ENTRIES_MAX && (entry = readdir(directory)); count++)
        visit(dirfd(directory), entry->d_name);
    closedir(directory);
}

void preload_files(int root)
{
    room = PRELOAD_MAX;
    visit_entries(root, locale, map_file);
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        map_file(root, files[i]);
}

void preload_names(int root)
{
    for (size_t i = 0; i < ARRAY_SIZE(directories); i++)
        visit_entries(root, directories[i], look_up);
}

/* Init's own program, run as any other process than the first, only complains and ends. */
int tool_rehearse(int argc, char **argv)
{
    (void)argc;
    preload_files(open("/", O_PATH | O_CLOEXEC));
    close(STDERR_FILENO);
    execv("/proc/self/exe", argv);
    return EXIT_FAILURE;
}
