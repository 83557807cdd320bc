/*
 * Mounts that come, go or are made anew while the guest runs. The file server's own confinement
 * cannot follow, so these are reached through its deputy: see devices/fs/deputy.h.
 */
#include <fcntl.h>
#include <libgen.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

#include "base/fd.h"
#include "supervisor/shares_private.h"

static bool is_of(const struct open_share *item, const struct mount *mount)
{
    return item->is_mount && item->share.stage == SHARE_STAYS &&
           !strcmp(item->given, mount->host) && !strcmp(item->share.guest, mount->guest) &&
           item->share.read_only == mount->read_only;
}

static bool is_wanted(const struct open_share *item, struct mounts mounts)
{
    FOR_EACH (mount, mounts)
        if (is_of(item, mount))
            return true;
    return false;
}

static bool is_mounted(const struct shares *shares, const struct mount *mount)
{
    for (unsigned i = 0; i < shares->count; i++)
        if (is_of(&shares->items[i], mount))
            return true;
    return false;
}

/* The guest may hold the writable directory that such a mount would have to take from it. */
static int check_covers(const struct shares *shares, struct error *err)
{
    for (unsigned i = 0; i < shares->count; i++) {
        for (unsigned j = 0; j < shares->count; j++) {
            const struct share *outer = &shares->items[i].share, *inner = &shares->items[j].share;

            if ((outer->stage == SHARE_ARRIVES || inner->stage == SHARE_ARRIVES ||
                 (outer->stage == SHARE_STAYS && inner->stage == SHARE_LEAVES)) &&
                outer->stage != SHARE_GONE && inner->stage != SHARE_GONE &&
                shares_find_covered(outer, inner))
                return error_of(err, ERROR_WRONG_STATE,
                                "%s makes a part of %s read-only, which can change only while the "
                                "sandbox is stopped",
                                inner->guest, outer->guest);
        }
    }
    return 0;
}

static int open_arrivals(struct shares *shares, struct mounts mounts, struct error *err)
{
    unsigned first = shares->count;

    FOR_EACH (mount, mounts)
        if (!is_mounted(shares, mount) && shares_open_mount(shares, mount, err) < 0)
            return -1;
    for (struct open_share *item = shares->items + first; item < shares->items + shares->count;
         item++) {
        item->is_late = true;
        item->share.stage = SHARE_ARRIVES;
        /* No share that a saved guest has known can have had it. */
        item->share.label = clock_wall_ns() + (uint64_t)(item - shares->items);
    }
    if (check_covers(shares, err) < 0 || shares_protect(shares, first, err) < 0)
        return -1;
    for (unsigned i = first; i < shares->count; i++)
        if (shares_keep_aside(shares, &shares->items[i], err) < 0)
            return -1;
    return 0;
}

int shares_begin_change(struct shares *shares, struct mounts mounts, struct error *err)
{
    for (struct open_share *item = shares->items; item < shares->items + shares->count; item++)
        if (item->is_mount && item->share.stage == SHARE_STAYS && !is_wanted(item, mounts))
            item->share.stage = SHARE_LEAVES;
    if (open_arrivals(shares, mounts, err) == 0)
        return 0;
    shares_cancel_change(shares);
    return -1;
}

void shares_cancel_change(struct shares *shares)
{
    while (shares->count > shares->told_count)
        shares_close_item(shares, &shares->items[--shares->count]);
    for (unsigned i = 0; i < shares->count; i++)
        if (shares->items[i].share.stage == SHARE_LEAVES)
            shares->items[i].share.stage = SHARE_STAYS;
}

void shares_end_change(struct shares *shares, bool keeps_arrivals)
{
    for (struct open_share *item = shares->items; item < shares->items + shares->count; item++) {
        if (item->share.stage == SHARE_ARRIVES)
            item->share.stage = keeps_arrivals ? SHARE_STAYS : SHARE_LEAVES;
        if (item->share.stage == SHARE_LEAVES) {
            item->share.stage = SHARE_GONE;
            item->is_told = false;
            fd_close(&item->fd);
        }
    }
}

/* A guest may have put a link on the way, and in a directory such as /tmp another user anything. */
bool shares_reopen(struct shares *shares, struct open_share *item)
{
    struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
                           .resolve = RESOLVE_NO_SYMLINKS};
    AUTO_FREE char *path = must_format("%s", item->resolved);
    AUTO_CLOSE int fd = (int)syscall(
        SYS_openat2, AT_FDCWD, item->share.is_directory ? path : dirname(path), &how, sizeof(how));
    struct stat old, new;
    struct error err;

    if (!item->is_mount || fstat(item->fd, &old) < 0 || fstat(fd, &new) < 0 ||
        (old.st_dev == new.st_dev &&old.st_ino == new.st_ino) ||
        (old.st_nlink && !item->share.read_only) ||
        (new.st_uid != old.st_uid &&new.st_uid != geteuid()))
        return false;

    struct open_share renewed = *item;
    renewed.fd = fd;
    renewed.history = -1;
    renewed.store = (struct held)HELD_NONE;
    if (shares_keep_aside(shares, &renewed, &err) < 0) {
        shares_close_aside(shares, &renewed);
        log_limited("%s", err.text);
        return false;
    }
    shares_close_aside(shares, item);
    fd_close(&item->fd);
    *item = renewed;
    item->fd = fd_take(&fd);
    item->is_late = true;
    item->is_told = false;
    return true;
}
