#include "cli/agent/home.h"

#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/log.h"
#include "base/paths.h"
#include "cli/agent/texts.h"
#include "cli/program.h"
#include "proto/tar.h"

#define NAME_MARK "@SANDBOX@"

char *home_path(const char *sandbox, struct error *err)
{
    AUTO_FREE char *relative = must_format("agents/%s", sandbox);

    return paths_user(PATHS_STATE, relative, err);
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
static FILE *begin_file(int home, const char *name, struct error *err)
{
    unlinkat(home, name, 0);

    int fd = openat(home, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd < 0)
        error_errno(err, "cannot replace %s", name);
    return fd < 0 ? NULL : fdopen(fd, "w");
}

static int finish_file(FILE *file, const char *name, struct error *err)
{
    return fclose(file) != 0 ? error_errno(err, "cannot write %s", name) : 0;
}

static int write_note(int home, const struct home_contents *contents, struct error *err)
{
    FILE *file = begin_file(home, "NOTE.md", err);
    const char *text = text_note;

    if (!file)
        return -1;
    for (const char *mark; (mark = strstr(text, NAME_MARK)); text = mark + strlen(NAME_MARK))
        fprintf(file, "%.*s%s", (int)(mark - text), text, contents->sandbox);
    fprintf(file, "%s%s", text, contents->note ?: "");
    return finish_file(file, "NOTE.md", err);
}

/* Git prints "user.KEY VALUE" lines, the strongest last. Without git there is nothing to copy. */
static void print_identity(FILE *file, const char *project)
{
    struct error none;
    const char *argv[] = {"git", "-C", project, "config", "--get-regexp", "^user\\.(name|email)$",
                          NULL};
    AUTO_FREE char *found = program_output(argv, NULL, &none);

    for (char *rest = found, *value; (value = strsep(&rest, "\n"));) {
        const char *key = strsep(&value, " ");

        if (!value || (strcmp(key, "user.name") != 0 && strcmp(key, "user.email") != 0))
            continue;
        fprintf(file, "[user]\n\t%s = \"", key + strlen("user."));
        for (; *value; value++)
            fprintf(file, "%s%c", strchr("\"\\", *value) ? "\\" : "", *value);
        fputs("\"\n", file);
    }
}

/* The guest's git takes this for the system's settings, so that all of its own prevail. */
static int write_git_settings(int home, const struct home_contents *contents, struct error *err)
{
    FILE *file = begin_file(home, HOME_GIT_SETTINGS, err);

    if (!file)
        return -1;
    fprintf(file, "[include]\n\tpath = /etc/gitconfig\n%s", contents->git_settings ?: "");
    print_identity(file, contents->project);
    return finish_file(file, HOME_GIT_SETTINGS, err);
}

static int copy_setting(int home, const char *relative, struct error *err)
{
    AUTO_FREE char *source = must_format("%s/%s", getenv("HOME") ?: "", relative);
    AUTO_FREE char *parent = must_format("%s", relative);

    if (access(source, F_OK) < 0)
        return 0;

    AUTO_CLOSE int tar = memfd_create("settings", MFD_CLOEXEC);
    AUTO_CLOSE int dir = open_below(home, dirname(parent), err);
    if (dir < 0 || tar_pack(source, true, tar, err) < 0)
        return -1;
    lseek(tar, 0, SEEK_SET);

    AUTO_FREE char *target = must_format("/proc/self/fd/%d/.", dir);
    const char *name = strrchr(source, '/') + 1;

    unlinkat(dir, name, 0); /* the guest may have left a link in a directory's place */
    return tar_unpack(tar, target, name, false, err);
}

static int fill(int home, const struct home_contents *contents, struct error *err)
{
    const json_t *keys = contents->runner->keys;
    json_t *path;
    size_t i;

    json_array_foreach (json_object_get(keys, "state"), i, path) {
        AUTO_CLOSE int dir = open_below(home, json_string_value(path), err);

        if (dir < 0)
            return -1;
    }
    json_array_foreach (json_object_get(keys, "settings"), i, path)
        if (copy_setting(home, json_string_value(path), err) < 0)
            log_line("~/%s is not copied: %s", json_string_value(path), err->text);
    if (write_note(home, contents, err) < 0)
        return -1;
    if (!contents->is_new && faccessat(home, HOME_GIT_SETTINGS, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        return 0;
    return write_git_settings(home, contents, err);
}

int home_furnish(const struct home_contents *contents, struct error *err)
{
    AUTO_FREE char *path = home_path(contents->sandbox, err);
    AUTO_CLOSE int home = path ? file_open_dir(path, err) : -1;

    if (home < 0)
        return -1;
    return fill(home, contents, err) < 0 ? error_wrap(err, "in %s", path) : 0;
}
