/* What is kept aside for each share: places for journals and held changes, runs, and pruning. */
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/fd.h"
#include "base/paths.h"
#include "base/spawn.h"
#include "spec/options.h"
#include "supervisor/shares_private.h"

#define PRUNE_PERIOD_NS (600 * NS_PER_S) /* in a sandbox that stays up */

static void tell_cue(const struct shares *shares, size_t from, size_t to)
{
    if (pwrite(shares->cue_file, (const char *)&shares->cue + from, to - from, (off_t)from) < 0)
        log_line("cannot tell the file server of a new run: %m");
}

/* An agent's own directory is the product's, and not the user's work. */
static bool has_history(const struct shares *shares, const struct open_share *item)
{
    return !item->share.read_only && !paths_is_within(item->resolved, shares->state);
}

static int open_store(struct shares *shares, struct open_share *item, struct error *err)
{
    if (!item->share.is_directory || !has_history(shares, item) || shares->spec->container)
        return 0;

    const char *path = held_path_of_share(&shares->pool, item->fd, err);
    return path ? held_open_to_serve(&item->store, path, err) : -1;
}

static int open_history(struct shares *shares, struct open_share *item, struct error *err)
{
    if (!shares->sandbox || shares->spec->no_undo || !has_history(shares, item) ||
        (shares->spec->container && (shares_is_container_root(item) || !item->share.is_directory)))
        return 0;
    if (shares->cue_file < 0) {
        if ((shares->cue_file = memfd_create("runs", MFD_CLOEXEC)) < 0)
            return error_errno(err, "cannot make a file in memory");
        tell_cue(shares, 0, sizeof(shares->cue));
    }
    item->history =
        history_open_writer(&shares->pool, item->fd, shares->sandbox, &item->history_path, err);
    if (item->history < 0)
        return error_wrap(err, "cannot keep a history of %s, which --no-undo goes without",
                          item->given);
    return 0;
}

static int find_state(struct shares *shares, struct error *err)
{
    AUTO_FREE char *given = shares->state ? NULL : paths_user(PATHS_STATE, "", err);

    if (given)
        shares->state = pool_adopt(&shares->pool, paths_resolve(given));
    return shares->state ? 0 : -1;
}

int shares_keep_aside(struct shares *shares, struct open_share *item, struct error *err)
{
    return find_state(shares, err) ?: open_store(shares, item, err) ?: open_history(shares, item, err);
}

int shares_open_stores(struct shares *shares, const char *sandbox, struct error *err)
{
    for (struct open_share *item = shares->items; item < shares->items + shares->count; item++) {
        if (find_state(shares, err) < 0 || open_store(shares, item, err) < 0)
            return -1;
        if (item->share.is_reviewed &&
            held_open_to_serve(&item->store,
                               pool_format(&shares->pool, "%s/" HELD_DIRECTORY, sandbox), err) < 0)
            return -1;
    }
    return 0;
}

int shares_open_history(struct shares *shares, const char *sandbox, struct error *err)
{
    shares->sandbox = sandbox;
    shares->cue.limit = shares->spec->undo_limit;
    shares->pruned = clock_ns();
    shares_begin_run(shares, TEXTS("(in the background)"));
    for (unsigned i = 0; i < shares->count; i++)
        if (find_state(shares, err) < 0 || open_history(shares, &shares->items[i], err) < 0)
            return -1;
    return 0;
}

/* In a process of its own, which nobody waits for and which holds nothing of the sandbox's. */
static void prune_aside(uint64_t limit)
{
    pid_t child = fork();

    if (child == 0 && fork() == 0) {
        syscall(SYS_close_range, 0, ~0U, 0);
        history_prune(limit);
        held_prune();
    }
    if (child == 0)
        _exit(EXIT_SUCCESS);
    if (child > 0)
        spawn_wait(child);
}

void shares_begin_run(struct shares *shares, struct texts argv)
{
    struct journal_cue *cue = &shares->cue;
    size_t used = 0;

    shares->has_told_of_holding = false;
    memset(cue->label, 0, sizeof(cue->label));
    FOR_EACH (word, argv)
        if (used < sizeof(cue->label))
            used += (size_t)snprintf(cue->label + used, sizeof(cue->label) - used, "%s%s",
                                     used ? " " : "", word);
    cue->run = MAX(clock_wall_ns(), cue->run + 1);
    if (shares->cue_file < 0)
        return;
    tell_cue(shares, 0, sizeof(*cue));
    if (clock_ns() - shares->pruned > PRUNE_PERIOD_NS) {
        shares->pruned = clock_ns();
        prune_aside(cue->limit);
    }
}

void shares_end_step(struct shares *shares)
{
    shares->cue.step++;
    if (shares->cue_file >= 0)
        tell_cue(shares, offsetof(struct journal_cue, step), sizeof(shares->cue));
}

void shares_close_aside(struct shares *shares, struct open_share *item)
{
    shares->has_grown |= item->history >= 0 && rmdir(item->history_path) < 0;
    fd_close(&item->history);
    held_close(&item->store);
}

void shares_close_history(struct shares *shares)
{
    for (unsigned i = 0; i < shares->count; i++)
        shares_close_aside(shares, &shares->items[i]);
    fd_close(&shares->cue_file);
    if (shares->has_grown && history_is_pruning_due())
        prune_aside(shares->cue.limit);
    shares->has_grown = false;
}
