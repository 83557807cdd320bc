#include "core/comparison.h"

#include <limits.h>

#include "base/git.h"
#include "base/text.h"
#include "core/repository_view.h"

#define PATCH_FILE "patch"

/* clang-format off */
const struct shape changed_file_shape = SHAPE(changed_file,
    MEMBER(changed_file, path, "path", 0),
    MEMBER(changed_file, status, "status", 0),
    MEMBER(changed_file, insertions, "insertions", 0),
    MEMBER(changed_file, deletions, "deletions", 0),
    MEMBER(changed_file, is_binary, "binary", 0),
    MEMBER(changed_file, is_git, "git", 0),
    MEMBER(changed_file, conflicts, "conflict", 0),
    MEMBER(changed_file, is_merged, "merged", MEMBER_SPARSE),
    MEMBER(changed_file, is_ignored, "ignored", MEMBER_SPARSE),
    MEMBER(changed_file, is_held, "held", MEMBER_SPARSE),
    MEMBER(changed_file, renamed_from, "renamed-from", MEMBER_SPARSE),
    MEMBER(changed_file, renamed_to, "renamed-to", MEMBER_SPARSE),
    MEMBER(changed_file, commits, "commits", MEMBER_SPARSE),
    MEMBER(changed_file, differs_in, "differs-in", MEMBER_SPARSE));
/* clang-format on */

struct reader {
    struct changed_file *files;
    size_t count;
    const struct patch_output *output;
    size_t source, current; /* the two differ in a rename */
    bool in_header;
};

/* As git quotes a name. */
static void print_name(FILE *file, const char *before, const char *side, const char *path)
{
    bool is_plain = true;

    for (const char *at = path; *at; at++)
        is_plain &= *at > ' ' && *at <= '~' && !strchr("\"\\", *at);
    fprintf(file, "%s%s%s", before, is_plain ? "" : "\"", side);
    for (const unsigned char *at = (const unsigned char *)path; *at; at++)
        fprintf(file, *at < ' ' || *at > '~' ? "\\%03o" : strchr("\"\\", *at) ? "\\%c" : "%c", *at);
    fputs(is_plain ? "" : "\"", file);
}

static void print_line(const struct reader *reader, const char *line, size_t length)
{
    const char *old = reader->files[reader->source].path,
               *new = reader->files[reader->current].path;
    FILE *file = reader->output->file;
    const struct {
        const char *start, *before, *side, *path;
    } headers[] = {{"--- a", "--- ", "a/", old},
                   {"+++ b", "+++ ", "b/", new},
                   {"rename from ", "rename from ", "", old},
                   {"rename to ", "rename to ", "", new}};

    for (size_t i = 0; reader->in_header && i < ARRAY_SIZE(headers); i++) {
        if (text_begins(line, headers[i].start)) {
            print_name(file, headers[i].before, headers[i].side, headers[i].path);
            fputc('\n', file);
            return;
        }
    }
    if (reader->in_header && text_begins(line, "diff ")) {
        print_name(file, "diff --git ", "a/", old);
        print_name(file, " ", "b/", new);
        fputc('\n', file);
    } else if (reader->output->escapes) {
        text_print(file, line, length);
    } else {
        fwrite(line, 1, length, file);
    }
}

/* No line of a hunk or of a binary patch can begin as a header does. */
static void take_line(struct reader *reader, const char *line, size_t length)
{
    if (text_begins(line, "diff --git ")) {
        reader->source =
            MIN(strtoul(line + strcspn(line, "0123456789"), NULL, 10), reader->count - 1);
        reader->current = MIN(strtoul(strrchr(line, '/') + 1, NULL, 10), reader->count - 1);
        reader->in_header = true;
    }
    if (reader->in_header && reader->source != reader->current) {
        reader->files[reader->source].renamed_to = reader->files[reader->current].path;
        reader->files[reader->current].renamed_from = reader->files[reader->source].path;
    }

    struct changed_file *file = &reader->files[reader->current];
    file->is_binary |= text_begins(line, "GIT binary patch");
    reader->in_header &= !text_begins(line, "@@ ");
    file->insertions += !reader->in_header && *line == '+';
    file->deletions += !reader->in_header && *line == '-';
    if (reader->output)
        print_line(reader, line, length);
}

static void close_file(FILE **file)
{
    if (*file)
        fclose(*file);
}

static void print_remark(const struct patch_output *output, const char *what, const char *where,
                         const char *text)
{
    AUTO_FREE char *line = must_format("%s %s: %s", what, where, text);
    char escaped[4 * PATH_MAX];

    text_escape(escaped, sizeof(escaped), line, strlen(line));
    fprintf(output->file, "%s\n", escaped);
}

void comparison_print_commits(const struct changed_file *file, const struct patch_output *output)
{
    FOR_EACH (commit, file->commits)
        print_remark(output, "commit on", repository_branch_of(file->path) ?: "HEAD", commit);
    FOR_EACH (path, file->differs_in)
        print_remark(output, "other content in", file->path, path);
}

/* Through a file in the stage: a patch of binary files can be larger than memory. */
int comparison_run(struct pool *pool, const char *stage, struct changed_file *files, size_t count,
                   const struct patch_output *output, struct error *err)
{
    struct reader reader = {files, count, .output = output};
    struct git git = {GIT_ALONE, stage, .worst_status = 1};
    AUTO_FREE char *line = NULL;
    size_t room = 0;

    for (size_t i = 0; output && i < count; i++)
        comparison_print_commits(&files[i], output);
    if (!git_text(pool, git,
                  WORDS("diff", "--no-index", "--binary", "--find-renames", "--output", PATCH_FILE,
                        "a", "b"),
                  err))
        return error_wrap(err, "git could not compare the files");

    __attribute__((cleanup(close_file))) FILE *patch =
        fopen(pool_format(pool, "%s/" PATCH_FILE, stage), "re");
    for (ssize_t length; patch && (length = getline(&line, &room, patch)) > 0;)
        take_line(&reader, line, (size_t)length);
    return patch && feof(patch) ? 0 : error_errno(err, "cannot read git's patch");
}
