/*
 * git compares the two sides of the stage, where files have numbers for names: so no attribute
 * that the guest wrote can hide a change or run a filter. The real names are put back here.
 */
#include "cli/review/patch.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/log.h"
#include "base/spawn.h"
#include "base/text.h"
#include "cli/cli.h"

struct tally {
    json_int_t added, removed;
    bool is_binary;
};

struct reader {
    const struct changes *changes;
    struct tally *tallies;
    bool prints, escapes;
    size_t current;
    bool in_header;
};

static bool is_shown(const struct change *change)
{
    return change->is_chosen && change_is_of_file(change);
}

static int stage_host_side(const struct changes *changes, const struct change *change,
                           struct error *err)
{
    AUTO_CLOSE int parent = changes_open_parent(changes, change->path);
    const char *name = basename(change->path), *staged = changes_staged_name(changes, change, 'a');
    char target[PATH_MAX] = "";

    if (S_ISLNK(change->host_mode) && (readlinkat(parent, name, target, PATH_MAX - 1) < 0 ||
                                       symlinkat(target, changes->stage, staged) < 0))
        return error_errno(err, "cannot read %s", change->path);
    if (!S_ISREG(change->host_mode))
        return 0;

    AUTO_CLOSE int from = openat(parent, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    AUTO_CLOSE int to = from < 0 ? -1
                                 : openat(changes->stage, staged, O_WRONLY | O_CREAT | O_CLOEXEC,
                                          S_IRUSR | S_IWUSR | (change->host_mode & S_IXUSR));
    if (to < 0)
        return error_errno(err, "cannot read %s", change->path);
    return file_copy_sparse(from, to, err) < 0 ? error_wrap(err, "%s", change->path) : 0;
}

/* As git quotes a name. */
static void print_name(const char *before, char side, const char *path)
{
    bool is_plain = true;

    for (const char *at = path; *at; at++)
        is_plain &= *at > ' ' && *at <= '~' && !strchr("\"\\", *at);
    printf("%s%s%c/", before, is_plain ? "" : "\"", side);
    for (const unsigned char *at = (const unsigned char *)path; *at; at++)
        printf(*at < ' ' || *at > '~' ? "\\%03o" : strchr("\"\\", *at) ? "\\%c" : "%c", *at);
    fputs(is_plain ? "" : "\"", stdout);
}

static bool begins(const char *line, const char *prefix)
{
    return strncmp(line, prefix, strlen(prefix)) == 0;
}

static void print_line(const struct reader *reader, const char *line, size_t length)
{
    const char *path = reader->changes->items[reader->current].path;

    if (reader->in_header && begins(line, "diff ")) {
        print_name("diff --git ", 'a', path);
        print_name(" ", 'b', path);
        putchar('\n');
    } else if (reader->in_header && (begins(line, "--- a") || begins(line, "+++ b"))) {
        print_name(*line == '-' ? "--- " : "+++ ", line[4], path);
        putchar('\n');
    } else if (reader->escapes) {
        text_print(stdout, line, length);
    } else {
        fwrite(line, 1, length, stdout);
    }
}

/* No line of a hunk or of a binary patch can begin as a header does. */
static void take_line(struct reader *reader, const char *line, size_t length)
{
    if (begins(line, "diff --git ")) {
        reader->current =
            MIN(strtoul(strrchr(line, '/') + 1, NULL, 10), reader->changes->count - 1);
        reader->in_header = true;
    }

    struct tally *tally = &reader->tallies[reader->current];
    tally->is_binary |= begins(line, "GIT binary patch");
    reader->in_header &= !begins(line, "@@ ");
    tally->added += !reader->in_header && *line == '+';
    tally->removed += !reader->in_header && *line == '-';
    if (reader->prints)
        print_line(reader, line, length);
}

static int run_git(struct reader *reader, struct error *err)
{
    const char *argv[] = {"git",
                          "-C",
                          reader->changes->stage_path,
                          "diff",
                          "--no-index",
                          "--binary",
                          "--no-renames",
                          "a",
                          "b",
                          NULL};
    const char *env[] = {"GIT_DIR=/nonexistent", "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1",
                         NULL};
    AUTO_FREE char *line = NULL;
    size_t room = 0;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot make a pipe");

    pid_t git = spawn_start(
        &(struct spawn){argv, env, (int[]){-1, ends[1], STDERR_FILENO}, .fd_count = 3}, err);
    close(ends[1]);

    FILE *patch = fdopen(ends[0], "r");
    for (ssize_t length; (length = getline(&line, &room, patch)) > 0;)
        take_line(reader, line, (size_t)length);
    fclose(patch);
    if (git < 0)
        return -1;
    return spawn_wait(git) > 1 ? error_set(err, "git could not compare the files") : 0;
}

static const char *status_of(const struct change *change)
{
    if (!change->mode)
        return "deleted";
    return change->host_mode && !S_ISDIR(change->host_mode) ? "modified" : "added";
}

static int print_json(const struct changes *changes, const struct tally *tallies)
{
    json_t *list = json_array();

    for (size_t i = 0; i < changes->count; i++) {
        const struct change *change = &changes->items[i];

        if (is_shown(change))
            json_array_append_new(
                list, json_pack("{so ss sI sI sb sb sb}", "path", json_from_bytes(change->path),
                                "status", status_of(change), "insertions", tallies[i].added,
                                "deletions", tallies[i].removed, "binary", tallies[i].is_binary,
                                "git", change->is_git, "conflict", change->host_changed));
    }
    return cli_print_json(list);
}

static int print_stat(const struct changes *changes, const struct tally *tallies)
{
    json_t *rows = json_array();
    struct tally total = {0};

    for (size_t i = 0; i < changes->count; i++) {
        const struct change *change = &changes->items[i];

        if (!is_shown(change) || change->is_git)
            continue;
        json_array_append_new(
            rows, json_pack("[soo]", status_of(change), json_from_bytes(change->path),
                            tallies[i].is_binary ? json_string("binary")
                                                 : json_sprintf("+%lld -%lld", tallies[i].added,
                                                                tallies[i].removed)));
        total.added += tallies[i].added;
        total.removed += tallies[i].removed;
    }

    size_t files = json_array_size(rows);
    cli_print_table(rows);
    if (files)
        printf("%zu file%s changed, +%lld -%lld\n", files, files == 1 ? "" : "s", total.added,
               total.removed);
    return 0;
}

static void warn(const struct changes *changes)
{
    size_t of_git = 0;

    for (size_t i = 0; i < changes->count; i++) {
        const struct change *change = &changes->items[i];

        of_git += is_shown(change) && change->is_git;
        if (is_shown(change) && change->host_changed)
            log_line("%s has changed on the host too", change->path);
    }
    if (of_git)
        log_line("git's own metadata has changed too, in %zu files: --json lists them", of_git);
}

int patch_print(const struct changes *changes, enum patch_form form, struct error *err)
{
    AUTO_FREE struct tally *tallies = must_alloc((changes->count + 1) * sizeof(*tallies));
    struct reader reader = {changes, tallies, form == PATCH_TEXT, .escapes = isatty(STDOUT_FILENO)};

    for (size_t i = 0; i < changes->count; i++) {
        const struct change *change = &changes->items[i];

        if (!is_shown(change) || change->is_git)
            unlinkat(changes->stage, changes_staged_name(changes, change, 'b'), 0);
        else if (stage_host_side(changes, change, err) < 0)
            return -1;
    }
    if (run_git(&reader, err) < 0)
        return -1;
    if (form == PATCH_JSON)
        return print_json(changes, tallies);
    if (form == PATCH_STAT)
        print_stat(changes, tallies);
    fflush(stdout);
    warn(changes);
    return 0;
}
