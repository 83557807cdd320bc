/* The file has a line for each change: a letter for how it was shown, its identity, its path, a
 * NUL. */
#include "core/review/shown.h"

#include <fcntl.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/file.h"

#define SHOWN "shown"
#define SHOWN_SIZE_MAX (4 * GIB)

enum showing {
    UNSEEN,
    LISTED = 'l',
    PRINTED = 'p',
};

struct shown {
    bool exists;
    struct map lines; /* by all but their first letter */
};

static int load(const struct changes *changes, struct shown *shown, struct error *err)
{
    size_t size = 0;
    char *text =
        pool_adopt(changes->pool, file_read(changes->store.top, SHOWN, SHOWN_SIZE_MAX, &size, err));

    *shown = (struct shown){.exists = text};
    for (size_t at = 0; text && at < size; at += strlen(text + at) + 1)
        if (text[at])
            map_put(changes->pool, &shown->lines, text + at + 1, text + at);
    return text || err->code == ENOENT ? 0 : -1;
}

/* A directory's ctime changes with its entries. */
static const char *key_of(const struct changes *changes, const struct path_change *change)
{
    return pool_format(changes->pool, "%o %s %s", change->guest.mode,
                       S_ISDIR(change->guest.mode) ? "" : change->identity, change->path);
}

static enum showing showing_of(const struct changes *changes, const struct shown *shown,
                               const struct path_change *change)
{
    const char *line = map_get(&shown->lines, key_of(changes, change));

    return line ? (enum showing) * line : shown->exists ? UNSEEN : LISTED;
}

void shown_await_tick(const struct changes *changes)
{
    uint64_t now = clock_wall_ns();
    bool is_recent = false;

    FOR_EACH (change, changes->items)
        is_recent |= change->written_ns + FILE_CLOCK_TICK_NS > now;
    if (is_recent)
        usleep(FILE_CLOCK_TICK_NS / 1000);
}

int shown_record(const struct changes *changes, bool with_lines, struct error *err)
{
    struct buffer text = {0};
    struct shown shown;

    if (load(changes, &shown, err) < 0)
        return -1;
    FOR_EACH (change, changes->items) {
        enum showing showing = showing_of(changes, &shown, change);

        if (change->is_chosen && !change->objection)
            showing = MAX(showing, with_lines ? PRINTED : LISTED);
        if (change->weight == WEIGHT_REAL && showing) {
            const char *key = key_of(changes, change);

            buffer_append(&text, &(char){(char)showing}, 1);
            buffer_append(&text, key, strlen(key) + 1);
        }
    }

    int result = file_replace(changes->store.top, SHOWN, text.length ? buffer_bytes(&text) : "",
                              text.length, err);
    buffer_free(&text);
    return result;
}

/* A ticket or a linked worktree has its repository as a share of its own. */
static bool is_repository(const struct changes *changes)
{
    return changes_stat(changes, "objects").st_mode && changes_stat(changes, "refs").st_mode;
}

static bool is_hook(const struct changes *changes, const struct path_change *change)
{
    return change->host_runs && change->guest.mode &&
           (change->waits || change->is_git || is_repository(changes));
}

int shown_check(struct changes *changes, struct error *err)
{
    struct shown shown;

    if (load(changes, &shown, err) < 0)
        return -1;
    FOR_EACH (change, changes->items) {
        enum showing showing = change->is_chosen ? showing_of(changes, &shown, change) : PRINTED;

        if (showing == UNSEEN)
            change->objection = "the guest has changed it since the last `diff`: look again";
        else if (showing == LISTED && is_hook(changes, change))
            change->objection = "git on the host would run it: read it with `diff` first";
    }
    return 0;
}

void shown_forget(const struct changes *changes)
{
    unlinkat(changes->store.top, SHOWN, 0);
}
