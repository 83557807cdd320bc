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
static bool has_history(const struct open_share *item, const char *state)
{
    return !item->share.read_only && !paths_is_within(item->resolved, state);
}

int shares_open_stores(struct shares *shares, const char *sandbox, struct error *err)
{
    AUTO_FREE char *given = paths_user(PATHS_STATE, "", err);
    AUTO_FREE char *state = given && shares->count ? paths_resolve(given) : NULL;

    for (struct open_share *item = shares->items;
         item < shares->items + shares->count && !shares->spec->container; item++) {
        if (!item->share.is_reviewed && !(item->share.is_directory && has_history(item, state)))
            continue;

        const char *path = item->share.is_reviewed
                               ? pool_format(&shares->pool, "%s/" HELD_DIRECTORY, sandbox)
                               : held_path_of_share(&shares->pool, item->fd, err);
        if (!path || held_open_to_serve(&item->store, path, err) < 0)
            return -1;
    }
    return 0;
}

int shares_open_history(struct shares *shares, const char *sandbox, struct error *err)
{
    AUTO_FREE char *given = paths_user(PATHS_STATE, "", err);
    AUTO_FREE char *state = given && shares->count ? paths_resolve(given) : NULL;

    for (unsigned i = 0; i < shares->count && !shares->spec->no_undo; i++) {
        struct open_share *item = &shares->items[i];

        if (!has_history(item, state) ||
            (shares->spec->container &&
             (shares_is_container_root(item) || !item->share.is_directory)))
            continue;
        if (shares->cue_file < 0 && (shares->cue_file = memfd_create("runs", MFD_CLOEXEC)) < 0)
            return error_errno(err, "cannot make a file in memory");
        if ((item->history = history_open_writer(&shares->pool, item->fd, sandbox,
                                                 &item->history_path, err)) < 0)
            return error_wrap(err, "cannot keep a history of %s, which --no-undo goes without",
                              item->given);
    }
    shares->cue.limit = shares->spec->undo_limit;
    shares->pruned = clock_ns();
    shares_begin_run(shares, TEXTS("(in the background)"));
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
    if (shares->cue_file < 0)
        return;
    memset(cue->label, 0, sizeof(cue->label));
    FOR_EACH (word, argv)
        if (used < sizeof(cue->label))
            used += (size_t)snprintf(cue->label + used, sizeof(cue->label) - used, "%s%s",
                                     used ? " " : "", word);
    cue->run = MAX(clock_wall_ns(), cue->run + 1);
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

void shares_close_history(struct shares *shares)
{
    bool has_grown = false;

    for (unsigned i = 0; i < shares->count; i++) {
        struct open_share *item = &shares->items[i];

        has_grown |= item->history >= 0 && rmdir(item->history_path) < 0;
        fd_close(&item->history);
        held_close(&item->store);
    }
    fd_close(&shares->cue_file);
    if (has_grown)
        prune_aside(shares->cue.limit);
}
