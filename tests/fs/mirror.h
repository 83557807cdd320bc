/*
 * Seeded random changes, each made by a guest through the real file server and then by system calls
 * in the directory "mirror". Both must give the same result.
 */
#pragma once

#include "tests/fs/fixture.h"
#include "tests/fs/play.h"

#include <inttypes.h>

#include "base/fd.h"

#define ANY(array) ((array)[below(ARRAY_SIZE(array))])

/* In a live share "c" is held back. */
static const char *const names[] = {"a", "b", "c"};
static const mode_t file_modes[] = {0600, 0644, 0666, 0755}, directory_modes[] = {0700, 0755, 0777};

static inline const char *under(const char *top, const char *path)
{
    return pool_format(&fixture_pool, "%s/%s", top, path);
}

static inline mode_t mode_at(const char *top, const char *path)
{
    struct stat file;

    return lstat(under(top, path), &file) < 0 ? 0 : file.st_mode;
}

/* One whose directory is there. */
static inline const char *any_path(const char *top)
{
    const char *path = ANY(names);

    for (unsigned depth = 1; depth < 3 && S_ISDIR(mode_at(top, path)) && below(3); depth++)
        path = under(path, ANY(names));
    return path;
}

static inline const char *fresh_text(const char *author)
{
    return pool_format(&fixture_pool, "%s %u", author, below(UINT32_MAX));
}

static inline int result_of(long returned)
{
    return returned < 0 ? -errno : 0;
}

static inline int put_file(const char *path, const char *text, int flags)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC | flags, 0644);

    return result_of(fd < 0 ? -1 : write(fd, text, strlen(text)));
}

static inline void plant_tree(void)
{
    for (unsigned count = below(16); count; count--) {
        const char *path = under("ws", any_path("ws"));
        unsigned kind = below(8);

        if (kind < 3)
            mkdir(path, ANY(directory_modes));
        else if (kind == 3 && symlink("nowhere", path) == 0)
            continue;
        else if (put_file(path, fresh_text("base"), O_EXCL) == 0)
            chmod(path, ANY(file_modes));
    }
    HOST("cp -a ws mirror");
}

static inline int guest_edit(const char *path, const char *text)
{
    struct client_file file;
    int result = client_open_file(client, node_at(path), O_RDWR, &file);

    return result ?: guest_put(file, 0, text) ?: client_release(client, file);
}

/* The guest's kernel would not send what these leave out. */
static inline bool can_rename(const char *from, const char *to, unsigned flags)
{
    mode_t source = mode_at("mirror", from), target = mode_at("mirror", to);
    struct stat one, other;

    if (!source || guard_below(from, to) || guard_below(to, from) || (flags && !target))
        return false;
    if (target && lstat(under("mirror", from), &one) == 0 &&
        lstat(under("mirror", to), &other) == 0 && one.st_ino == other.st_ino)
        return false;
    return flags || !target || S_ISDIR(source) == S_ISDIR(target);
}

#define BOTH(name, in_guest, in_mirror)                                                            \
    ({                                                                                             \
        TRACE("%s %s %s", name, path, other);                                                      \
        got = (in_guest);                                                                          \
        wanted = got == -EXDEV && !reviews ? got : (in_mirror);                                    \
    })

static inline void operate(bool reviews)
{
    const char *path = any_path("mirror"), *other = any_path("mirror"), *text = fresh_text("guest");
    const char *here = under("mirror", path), *there = under("mirror", other);
    mode_t type = mode_at("mirror", path) & S_IFMT;
    mode_t mode = S_ISDIR(type) ? ANY(directory_modes) : ANY(file_modes);
    unsigned kind = below(10), flags = below(5) ? 0 : RENAME_EXCHANGE;
    int got = 0, wanted = 0;

    if (kind < 3 && can_rename(path, other, flags))
        BOTH(flags ? "exchange" : "rename", guest_rename(path, other, flags),
             result_of(renameat2(AT_FDCWD, here, AT_FDCWD, there, flags)));
    else if (kind < 6 && S_ISDIR(type))
        BOTH("rmdir", guest_rmdir(path), result_of(rmdir(here)));
    else if (kind < 5 && type)
        BOTH("unlink", guest_unlink(path), result_of(unlink(here)));
    else if (kind < 5)
        BOTH("mkdir", guest_mkdir(path), result_of(mkdir(here, 0755)));
    else if (kind == 6 && !type)
        BOTH("symlink", guest_symlink(text, path), result_of(symlink(text, here)));
    else if (kind == 6 && !S_ISLNK(type))
        BOTH("chmod", guest_chmod(node_at(path), mode), result_of(chmod(here, mode)));
    else if (kind == 7 && S_ISREG(type) && reviews && !mode_at("mirror", other))
        BOTH("link", guest_link(path, other), result_of(link(here, there)));
    else if (kind == 8 && S_ISREG(type))
        BOTH("edit", guest_edit(path, text), put_file(here, text, 0));
    else if (!type || S_ISREG(type))
        BOTH("write", guest_write(path, text), put_file(here, text, O_TRUNC));
    else
        return;
    TRACE(": %s\n", got ? strerrorname_np(-got) : "ok");
    if (got != wanted)
        driver_fail("seed %" PRIu64 ": %d in the guest, but %d on a disk", plan.seed, got, wanted);
}

static struct texts listed;

static inline void note_listed(uint64_t directory, const char *name)
{
    (void)directory;
    APPEND(&fixture_pool, &listed, pool_format(&fixture_pool, "%s", name));
}

/* Makes `to` what the guest sees in that directory. */
static inline void copy_view(uint64_t directory, const char *to)
{
    listed = (struct texts){0};
    assert_int_equal(mkdir(to, 0755), 0);
    guest_list(directory, below(2) ? FUSE_READDIR : FUSE_READDIRPLUS, 200, note_listed);

    struct texts entries = listed;
    FOR_EACH (name, entries) {
        int64_t node = client_lookup(client, directory, name);
        mode_t mode = REPLY(fuse_entry_out)->attr.mode;
        const char *path = under(to, name);

        assert_true(node > 0);
        if (S_ISLNK(mode)) {
            int size = client_call(client, FUSE_READLINK, (uint64_t)node, NULL, 0, NULL, NULL);

            assert_int_equal(symlink(pool_format(&fixture_pool, "%.*s", size, client->data), path),
                             0);
            continue;
        }
        if (S_ISDIR(mode))
            copy_view((uint64_t)node, path);
        else
            assert_int_equal(put_file(path, guest_read((uint64_t)node), O_EXCL), 0);
        assert_int_equal(chmod(path, mode & ALLPERMS), 0);
    }
}
