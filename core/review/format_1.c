/*
 * Init makes each change again, through the file server, which takes what the host has then for the
 * base. That is not the real base of a file that the host has changed since the sandbox was made,
 * so those are marked here, and are conflicts as they were.
 */
#include "core/review/format_1.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/paths.h"
#include "core/launch.h"
#include "proto/json.h"
#include "spec/state.h"

#define NOTES "review/applied.json" /* by path: the host's ctime after `apply` had written it */

/* A rename changes a directory's ctime alone, and none of the times in it. */
static bool has_come_in_a_directory(const struct changes *changes, const char *path)
{
    AUTO_FREE char *above = must_format("%s", path);
    uint64_t created = changes->record->created_ns;
    bool has_come = false;

    for (char *slash; !has_come && (slash = strrchr(above, '/'));) {
        *slash = '\0';

        AUTO_CLOSE int fd = changes_open_path(changes, false, above, O_PATH);
        struct statx file;
        if (statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &file) == 0)
            has_come = (file.stx_mask & STATX_BTIME && clock_ns_of(file.stx_btime) > created) ||
                       (clock_ns_of(file.stx_ctime) > created &&
                        clock_ns_of(file.stx_ctime) != clock_ns_of(file.stx_mtime));
    }
    return has_come;
}

static bool is_real_base(const struct changes *changes, const json_t *notes,
                         const struct path_change *change)
{
    json_auto_t *key = json_from_bytes(change->path);
    const json_t *note = json_object_get(notes, json_string_value(key));

    if (note)
        return (uint64_t)json_get_number(note, "host") == change->base.changed_ns;
    return change->base.changed_ns <= changes->record->created_ns &&
           !has_come_in_a_directory(changes, change->path);
}

static int mark_bases(struct changes *changes, int sandbox, struct error *err)
{
    AUTO_FREE char *text = file_read(sandbox, NOTES, GIB, NULL, &(struct error){0});
    json_auto_t *notes = text ? json_loadb(text, strlen(text), 0, NULL) : NULL;

    FOR_EACH (change, changes->items) {
        if (!change->base.stamp.mode || S_ISDIR(change->base.stamp.mode) ||
            is_real_base(changes, notes, change))
            continue;
        change->base.flags |= HELD_UNREAD;

        AUTO_CLOSE int parent = changes_open_parent(changes, false, change->path);
        int result = held_write_base(&changes->store, change->path, change->base, parent,
                                     paths_name(change->path));
        if (result < 0)
            return error_code(err, -result, "cannot write in %s", changes->store_path);
    }
    return file_replace(changes->store.top, HELD_WHOLE, "", 0, err);
}

int format_1_migrate(struct caller *caller, const struct review_place *place, struct error *err)
{
    AUTO_CLOSE int sandbox = state_open(place->sandbox, err);
    AUTO_CHANGES struct changes changes = {0};
    AUTO_LEASE struct lease lease = LEASE_NONE;

    if (sandbox < 0 || faccessat(sandbox, HELD_DIRECTORY "/" HELD_WHOLE, F_OK, 0) == 0)
        return MIN(sandbox, 0);
    if (launch_sandbox(caller, &(struct launch){LAUNCH_INSPECT, .name = place->sandbox}, &lease,
                       err) < 0)
        return -1;
    launch_release(&lease, &(struct error){0});
    if (changes_open(caller->pool, &changes, place, err) < 0)
        return -1;
    if (changes.store.top < 0)
        return error_of(err, ERROR_WRONG_STATE,
                        "an older agentvm-kvm is running %s: `agentvm-kvm stop %s` first",
                        place->sandbox, place->sandbox);
    if (changes_lock(&changes, true, err) < 0 || changes_load(&changes, false, err) < 0)
        return -1;
    return mark_bases(&changes, sandbox, err);
}
