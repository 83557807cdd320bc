#include "core/agent/home.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <sys/stat.h>
#include <time.h>

#include "base/buffer.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/paths.h"
#include "base/text.h"
#include "core/agent/texts.h"
#include "guard/identity.h"

#define NAME_MARK "@SANDBOX@"
/* Each of these is followed by a runner's name. */
#define LOGIN ".login-"               /* start.sh links to it */
#define WITHOUT_KEYS ".without-keys-" /* its settings here were never copied whole */
/* Each of these follows the home's path. They are out of the guest's reach, and no sandbox's name.
 */
#define EARLIER "+earlier"
#define CHANGED "+changed" /* copies that the guest had changed when they were replaced */
#define COPIED "+copied"   /* for each runner, "HASH PATH" and a NUL for each copy last made */

#define COPIED_SIZE_MAX (64 * MIB)
#define NO_FILE "none" /* as a hash */

const char *home_path(struct pool *pool, const char *sandbox, struct error *err)
{
    return pool_adopt(pool, paths_user(PATHS_STATE, pool_format(pool, "agents/%s", sandbox), err));
}

/* Whatever the guest has put in the place of one of the directories goes. */
static int open_below(int home, const char *path, struct error *err)
{
    AUTO_FREE char *copy = must_format("%s", path);
    int dir = fcntl(home, F_DUPFD_CLOEXEC, 0);

    for (char *rest = copy, *name; dir >= 0 && (name = strsep(&rest, "/"));) {
        AUTO_CLOSE int parent = dir;

        unlinkat(parent, name, 0);
        mkdirat(parent, name, 0700);
        dir = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    }
    return dir < 0 ? error_errno(err, "cannot make %s", path) : dir;
}

/* Returns a stream to write, for finish_file. */
static FILE *begin_file(int home, const char *name, mode_t mode, struct error *err)
{
    unlinkat(home, name, 0);

    int fd = openat(home, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode & ACCESSPERMS);
    if (fd < 0)
        error_errno(err, "cannot replace %s", name);
    return fd < 0 ? NULL : fdopen(fd, "w");
}

static int finish_file(FILE *file, const char *name, struct error *err)
{
    bool failed = ferror(file);

    return fclose(file) != 0 || failed ? error_errno(err, "cannot write %s", name) : 0;
}

static int write_note(int home, const struct home_contents *contents, struct error *err)
{
    FILE *file = begin_file(home, "NOTE.md", 0644, err);
    const char *text = text_note;

    if (!file)
        return -1;
    for (const char *mark; (mark = strstr(text, NAME_MARK)); text = mark + strlen(NAME_MARK))
        fprintf(file, "%.*s%s", (int)(mark - text), text, contents->sandbox);
    fprintf(file, "%s%s", text, contents->note ?: "");
    return finish_file(file, "NOTE.md", err);
}

/* The guest's git takes this for the system's settings, so that all of its own prevail. */
static int write_git_settings(int home, const struct home_contents *contents, struct error *err)
{
    AUTO_POOL struct pool pool = {0};
    FILE *file = begin_file(home, HOME_GIT_SETTINGS, 0644, err);

    if (!file)
        return -1;
    fprintf(file, "[include]\n\tpath = /etc/gitconfig\n%s", contents->git_settings ?: "");
    fputs(contents->project ? identity_for_guest(&pool, contents->project) : "", file);
    return finish_file(file, HOME_GIT_SETTINGS, err);
}

static int open_parent(int home, const char *path, struct error *err)
{
    AUTO_FREE char *copy = must_format("%s", path);

    return open_below(home, dirname(copy), err);
}

/* What stays out takes its last copy with it. */
static int put_copy(int home, const struct copy *copy, struct error *err)
{
    const char *name = paths_name(copy->path);
    AUTO_CLOSE int dir = S_ISDIR(copy->mode) ? open_below(home, copy->path, err)
                                             : open_parent(home, copy->path, err);

    if (dir < 0 || S_ISDIR(copy->mode))
        return dir < 0 ? -1 : 0;
    if (!S_ISREG(copy->mode)) {
        unlinkat(dir, name, 0);
        if (S_ISLNK(copy->mode) && symlinkat(copy->content, dir, name) < 0)
            return error_errno(err, "cannot replace %s", name);
        return 0;
    }

    FILE *file = begin_file(dir, name, copy->mode, err);
    if (!file)
        return -1;
    fwrite(copy->content, 1, copy->size, file);
    return finish_file(file, name, err);
}

static int put_login(int home, const struct home_contents *contents, struct error *err)
{
    AUTO_FREE char *name = must_format(LOGIN "%s", contents->runner->name);
    struct copy login = {name, contents->login ? S_IFREG | 0600 : 0, contents->login,
                         .size = strlen(contents->login ?: "")};

    return put_copy(home, &login, err);
}

/* Returns whether there was one. */
static int set_aside(int home, const char *path, const char *aside, struct error *err)
{
    AUTO_CLOSE int from = open_parent(home, path, err);
    struct stat status;

    if (from < 0 || fstatat(from, paths_name(path), &status, AT_SYMLINK_NOFOLLOW) < 0)
        return from < 0 ? -1 : 0;

    AUTO_CLOSE int top = file_open_dir(aside, err);
    AUTO_CLOSE int to = top < 0 ? -1 : open_parent(top, path, err);
    if (to < 0)
        return -1;
    if (renameat(from, paths_name(path), to, paths_name(path)) < 0)
        return error_errno(err, "cannot move %s to %s", path, aside);
    return 1;
}

/*
 * Release 0.1 copied settings with their keys. Those copies are the guest's by now, and may hold
 * its work: so they are neither read nor deleted, but moved out of its reach.
 */
static int set_aside_whole_copies(struct caller *caller, int home, const char *home_path,
                                  const struct runner *runner, struct error *err)
{
    AUTO_FREE char *mark = must_format(WITHOUT_KEYS "%s", runner->name);
    AUTO_FREE char *aside = must_format("%s" EARLIER, home_path);
    bool moved = false;

    if (!runner->settings.count || faccessat(home, mark, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        return 0;
    FOR_EACH (path, runner->settings) {
        int result = set_aside(home, path, aside, err);

        if (result < 0)
            return -1;
        moved |= result;
    }
    if (moved)
        caller_warn(
            caller,
            "an earlier release copied your settings into this sandbox, keys included. Those "
            "copies are now in %s. Replace any key in them: the guest may have kept it",
            aside);
    return put_copy(home, &(struct copy){mark, S_IFREG | 0644, .content = ""}, err);
}

static const char *hash_of(struct pool *pool, const char *content, size_t size)
{
    return content ? pool_format(pool, "%016" PRIx64, hash_bytes(HASH_START, content, size))
                   : NO_FILE;
}

/* Of the file or the link at `path`. It is "" for anything that cannot be a copy. */
static const char *hash_in_guest(struct pool *pool, int home, const char *path)
{
    struct error ignored;
    AUTO_CLOSE int dir = open_parent(home, path, &ignored);
    AUTO_CLOSE int fd = openat(dir, paths_name(path), O_PATH | O_NOFOLLOW | O_CLOEXEC);
    char target[PATH_MAX];
    struct stat status;
    size_t size = 0;

    if (fd < 0 || fstat(fd, &status) < 0)
        return NO_FILE;
    if (S_ISLNK(status.st_mode)) {
        ssize_t length = readlinkat(fd, "", target, sizeof(target));

        return length < 0 ? "" : hash_of(pool, target, (size_t)length);
    }
    if (!S_ISREG(status.st_mode))
        return "";

    AUTO_FREE char *content =
        file_read(AT_FDCWD, fd_path(fd).text, COPIED_SIZE_MAX, &size, &ignored);
    return content ? hash_of(pool, content, size) : "";
}

struct renewal {
    struct caller *caller;
    int home;
    const char *home_path;
    struct map copied; /* by path, the hash of the last copy */
    char *aside;       /* made for the first file that goes there */
};

static int move_changed(struct renewal *renewal, const char *path, struct error *err)
{
    struct pool *pool = renewal->caller->pool;

    if (!renewal->aside) {
        const char *parent = pool_format(pool, "%s" CHANGED, renewal->home_path);
        char now[sizeof("2000-01-01-000000")];

        strftime(now, sizeof(now), "%F-%H%M%S", localtime(&(time_t){time(NULL)}));
        mkdir(parent, 0700);
        if (!(renewal->aside = mkdtemp(pool_format(pool, "%s/%s-XXXXXX", parent, now))))
            return error_errno(err, "cannot make a directory in %s", parent);
    }
    if (set_aside(renewal->home, path, renewal->aside, err) < 0)
        return -1;
    caller_warn(
        renewal->caller,
        "~/%s was changed in the sandbox, and gives way to yours. That version is now %s/%s", path,
        renewal->aside, path);
    return 0;
}

/* What the guest has changed stays while the user's is as it was. Settings never do. */
static void renew(struct renewal *renewal, const struct copy *copy)
{
    struct pool *pool = renewal->caller->pool;
    const char *last = map_get(&renewal->copied, copy->path);
    const char *next = hash_of(pool, copy->content, copy->size);
    const char *now =
        S_ISDIR(copy->mode) ? NO_FILE : hash_in_guest(pool, renewal->home, copy->path);
    bool is_changed =
        !text_equals(now, NO_FILE) && !text_equals(now, last) && !text_equals(now, next);
    struct error err;

    if (is_changed && !copy->is_settings && text_equals(last, next))
        return;
    if ((is_changed && move_changed(renewal, copy->path, &err) < 0) ||
        put_copy(renewal->home, copy, &err) < 0)
        caller_warn(renewal->caller, "~/%s is not copied: %s", copy->path, err.text);
}

/* The copy of a file that the user no longer has goes first: a directory may take its name. */
static int renew_all(struct renewal *renewal, const struct home_contents *contents,
                     struct error *err)
{
    struct pool *pool = renewal->caller->pool;
    const char *directory = pool_format(pool, "%s" COPIED, renewal->home_path);
    const char *list = pool_format(pool, "%s/%s", directory, contents->runner->name);
    size_t size = 0;
    char *old = pool_adopt(pool, file_read(AT_FDCWD, list, COPIED_SIZE_MAX, &size, err));
    __attribute__((cleanup(buffer_free))) struct buffer new = {0};
    struct map wanted = {0};

    FOR_EACH (copy, contents->copies) {
        const char *hash = hash_of(pool, copy->content, copy->size);
        const char *line = pool_format(pool, "%s %s", hash, copy->path);

        if (S_ISDIR(copy->mode))
            continue;
        map_put(pool, &wanted, copy->path, copy);
        buffer_append(&new, line, strlen(line) + 1);
    }

    bool is_same = size == new.length && (!size || memcmp(old, new.storage, size) == 0);
    for (char *path = old; old && path < old + size; path += strlen(path) + 1) {
        const char *hash = strsep(&path, " ");

        if (!path)
            break;
        map_put(pool, &renewal->copied, path, hash);
        if (!map_get(&wanted, path))
            renew(renewal, &(struct copy){.path = path});
    }
    FOR_EACH (copy, contents->copies)
        renew(renewal, copy);
    if (is_same)
        return 0;

    AUTO_CLOSE int dir = file_open_dir(directory, err);
    return dir < 0 ? -1
                   : file_replace(dir, contents->runner->name, new.storage ?: "", new.length, err);
}

static int fill(struct caller *caller, int home, const char *home_path,
                const struct home_contents *contents, struct error *err)
{
    FOR_EACH (path, contents->runner->state) {
        AUTO_CLOSE int dir = open_below(home, path, err);

        if (dir < 0)
            return -1;
    }
    if (renew_all(&(struct renewal){caller, home, .home_path = home_path}, contents, err) < 0 ||
        put_login(home, contents, err) < 0 || write_note(home, contents, err) < 0)
        return -1;
    if (!contents->is_new && faccessat(home, HOME_GIT_SETTINGS, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        return 0;
    return write_git_settings(home, contents, err);
}

int home_furnish(struct caller *caller, const struct home_contents *contents, struct error *err)
{
    const char *path = home_path(caller->pool, contents->sandbox, err);
    AUTO_CLOSE int home = path ? file_open_dir(path, err) : -1;

    if (home < 0)
        return -1;
    if (set_aside_whole_copies(caller, home, path, contents->runner, err) < 0 ||
        fill(caller, home, path, contents, err) < 0)
        return error_wrap(err, "in %s", path);
    return 0;
}

void home_remove(const char *path)
{
    AUTO_FREE char *copied = must_format("%s" COPIED, path);

    file_remove_tree(path, &(struct error){0});
    file_remove_tree(copied, &(struct error){0});
}
