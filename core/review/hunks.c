#include "core/review/hunks.h"

#include <fcntl.h>

#include "base/buffer.h"
#include "base/fd.h"
#include "base/git.h"
#include "base/text.h"
#include "core/review/patch.h"
#include "core/review/stage.h"

/* The lines that a hunk covers on one side, counted from 0. */
struct span {
    size_t start, count;
};

struct lines {
    struct guard_content content;
    size_t at, number; /* of the next */
};

struct interview {
    struct caller *caller;
    int standing; /* an answer that holds for more than one question: 'a', 'd' or 'q'; or 0 */
};

struct picker {
    struct interview *interview;
    struct lines old, new;
    struct buffer result;
    size_t taken, refused;
};

static const char answers[] = "y - apply this\n"
                              "n - leave it held back\n"
                              "a - apply this, and the rest of the file\n"
                              "d - leave this, and the rest of the file\n"
                              "q - leave this and all that follows, and apply what was chosen\n"
                              "? - show this help\n";

/* The answers are those of `git add --patch`. */
static bool wants(struct interview *interview, const char *change, size_t size,
                  const char *question)
{
    struct caller *caller = interview->caller;

    if (!interview->standing)
        caller->show(change, size);
    while (!interview->standing) {
        int answer = caller->ask(pool_format(caller->pool, "%s [y,N,a,d,q,?]", question));

        if (answer == 'y' || answer == 'n' || !answer)
            return answer == 'y';
        if (answer == 'a' || answer == 'd' || answer == 'q')
            interview->standing = answer;
        else if (answer == EOF)
            interview->standing = 'q';
        else
            caller_show(caller, answers);
    }
    return interview->standing == 'a';
}

/* Goes on to line `end`, and appends what it passes unless `to` is NULL. */
static void pass(struct lines *lines, size_t end, struct buffer *to)
{
    for (; lines->number < end && lines->at < lines->content.size; lines->number++) {
        const char *line = lines->content.bytes + lines->at;
        const char *newline = memchr(line, '\n', lines->content.size - lines->at);
        size_t length = newline ? (size_t)(newline + 1 - line) : lines->content.size - lines->at;

        if (to)
            buffer_append(to, line, length);
        lines->at += length;
    }
}

/* "12,7", or "12" for one line. An empty span is named by the line before it. */
static struct span parse_span(const char *text)
{
    char *end;
    size_t first = strtoul(text, &end, 10), count = *end == ',' ? strtoul(end + 1, NULL, 10) : 1;

    return (struct span){count ? first - 1 : first, count};
}

static void ask_about(struct picker *picker, const char *hunk, size_t size)
{
    struct span old = parse_span(strchr(hunk, '-') + 1), new = parse_span(strchr(hunk, '+') + 1);
    bool is_wanted = wants(picker->interview, hunk, size, "Apply this hunk?");

    pass(&picker->old, old.start, &picker->result);
    pass(&picker->new, new.start, NULL);
    pass(&picker->old, old.start + old.count, is_wanted ? NULL : &picker->result);
    pass(&picker->new, new.start + new.count, is_wanted ? &picker->result : NULL);
    picker->taken += is_wanted;
    picker->refused += !is_wanted;
}

/* Takes over `fd`. It is empty if it cannot be read. */
static struct guard_content read_all(struct pool *pool, int fd)
{
    AUTO_CLOSE int held = fd;
    struct guard_content content = {"", 0};

    if (guard_read(held, &content) == 0)
        pool_adopt(pool, content.bytes);
    return content;
}

static const char *next_hunk(struct guard_content patch, const char *from)
{
    const char *found = memmem(from, (size_t)(patch.bytes + patch.size - from), "\n@@ -", 5);

    return found ? found + 1 : NULL;
}

static int open_staged(const struct changes *changes, const struct path_change *change,
                       enum side side, int flags)
{
    return openat(changes->stage, stage_name(change, side).text, flags | O_NOFOLLOW | O_CLOEXEC);
}

static int pick_hunks(struct interview *interview, struct changes *changes,
                      struct path_change *change, struct guard_content patch, struct error *err)
{
    AUTO_POOL struct pool pool = {0};
    struct picker picker = {
        interview,
        .old.content = read_all(&pool, open_staged(changes, change, SIDE_HOST, O_RDONLY)),
        .new.content = read_all(&pool, open_staged(changes, change, SIDE_WANTED, O_RDONLY))};
    int result = 0;

    for (const char *hunk = next_hunk(patch, patch.bytes), *next; hunk; hunk = next) {
        next = next_hunk(patch, hunk);
        ask_about(&picker, hunk, (size_t)((next ?: patch.bytes + patch.size) - hunk));
    }
    pass(&picker.old, SIZE_MAX, &picker.result);
    change->is_chosen = picker.taken;
    change->is_partial = picker.taken && picker.refused;
    if (change->is_partial) {
        AUTO_CLOSE int fd = open_staged(changes, change, SIDE_WANTED, O_WRONLY | O_TRUNC);

        if (fd_write_all(fd, buffer_bytes(&picker.result), picker.result.length) < 0)
            result = error_errno(err, "cannot stage %s", change->path);
    }
    buffer_free(&picker.result);
    return result;
}

static int ask_about_file(struct interview *interview, struct changes *changes,
                          struct path_change *change, struct error *err)
{
    struct caller *caller = interview->caller;
    AUTO_POOL struct pool pool = {0};
    bool has_old = S_ISREG(change->host.mode) || S_ISLNK(change->host.mode);
    bool has_new = S_ISREG(change->wanted) || S_ISLNK(change->wanted);
    int output =
        stage_side(changes, change, SIDE_HOST, err) < 0
            ? -1
            : git_run(&pool, (struct git){GIT_ALONE, changes->stage_path, .worst_status = 1},
                      WORDS("diff", "--no-index", "--",
                            has_old ? stage_name(change, SIDE_HOST).text : "/dev/null",
                            has_new ? stage_name(change, SIDE_WANTED).text : "/dev/null"),
                      err);

    if (output < 0)
        return -1;

    struct guard_content patch = read_all(&pool, output);
    const char *hunks = next_hunk(patch, patch.bytes);
    bool is_edit = S_ISREG(change->host.mode) && S_ISREG(change->wanted);
    char name[4 * PATH_MAX];

    text_escape(name, sizeof(name), change->path, strlen(change->path));
    caller_show(caller, pool_format(&pool, "--- %s\n", name));
    if (is_edit && (change->wanted ^ change->host.mode) & ACCESSPERMS)
        caller_show(caller,
                    pool_format(&pool, "mode change %03o => %03o\n",
                                change->host.mode & ACCESSPERMS, change->wanted & ACCESSPERMS));
    if (is_edit && hunks && MAX(change->guest.size, change->host.size) < GUARD_CONTENT_MAX / 2)
        return pick_hunks(interview, changes, change, patch, err);

    const char *question = !has_new  ? "Remove this file?"
                           : has_old ? "Change this file?"
                                     : "Add this file?";
    size_t size = hunks ? (size_t)(patch.bytes + patch.size - hunks) : 0;
    change->is_chosen = wants(interview, hunks ?: "", size, question);
    return 0;
}

int hunks_choose(struct caller *caller, struct changes *changes, bool force, struct error *err)
{
    struct interview interview = {caller, 0};

    FOR_EACH (change, changes->items) {
        bool is_refused =
            change->objection || change->is_hidden || (change_conflicts(change) && !force);

        if (!change->is_chosen || !change_is_of_file(change))
            continue;
        if (interview.standing == 'q') {
            change->is_chosen = false;
            continue;
        }
        interview.standing = 0;
        if (!is_refused && ask_about_file(&interview, changes, change, err) < 0)
            return -1;
    }
    return 0;
}
