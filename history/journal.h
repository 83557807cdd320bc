/*
 * Writes journals. Each change is announced before it is made, which keeps what it would destroy,
 * and is then finished. The journal is a shared mapping, so a record costs no system call and is
 * safe from the moment that it is written, whatever becomes of this process.
 *
 * Results are negative errnos. -EDQUOT is the run's limit.
 */
#pragma once

#include "base/clock.h"
#include "base/hash_table.h"
#include "history/format.h"

#define JOURNAL_PAUSE_NS (5 * NS_PER_S) /* after so long with no change, the next begins a step */

/* What the supervisor says of the commands, in memory that the file server maps. */
struct journal_cue {
    uint64_t limit;
    char label[JOURNAL_LABEL_SIZE];
    uint64_t run;  /* when the current one began */
    uint64_t step; /* changes where a step must end */
};

struct journal_change;

/* The caller sets the first four, and zeroes the rest. */
struct journal {
    int runs; /* the directory that gets one for each run */
    const volatile struct journal_cue *cue;
    bool is_one_step; /* however long it pauses */
    /* For a writer that cannot call chmod itself; or NULL. */
    int (*set_mode)(struct journal_change *change, const char *path, mode_t mode);

    struct journal_header *header; /* NULL until the run has changed something */
    int directory, fd;
    uint64_t room, run, step;
    unsigned under_way;
    struct hash_table files; /* those that this step has met */
    char *last_parent;       /* the path of a directory among them, or NULL */
};

struct journal_place {
    int directory;
    const char *name, *path;
};

/* Zeroed, it is none. What it points to must last until it is finished. */
struct journal_change {
    struct journal *journal;
    struct journal_place place; /* where the result will be */
    struct journal_record *record, *replaced;
    struct known_file *file;
};

int journal_make(struct journal *journal, struct journal_change *change, struct journal_place at);
/* Optional, once that has made a file: `fd` has it open, which spares a lookup of its name. */
void journal_opened(struct journal_change *change, int fd);
/* Another name for the file that `source` has open. */
int journal_link(struct journal *journal, struct journal_change *change, struct journal_place at,
                 int source);
int journal_remove(struct journal *journal, struct journal_change *change, struct journal_place at);
/* `flags` are those of renameat2. */
int journal_move(struct journal *journal, struct journal_change *change, struct journal_place from,
                 struct journal_place to, unsigned flags);
/* Of the file behind `fd`, which may be O_PATH: its mode, its times or its content. */
int journal_alter(struct journal *journal, struct journal_change *change, int fd, const char *path);
/* After that: whether this has recorded `path`, which can then be taken back if it leads elsewhere.
 */
bool journal_has_added(const struct journal_change *change);
void journal_drop_path(struct journal_change *change);
/* Likewise: the stamp that it is about to get, in case this process is killed before the end. */
void journal_expect(struct journal_change *change, const struct stamp *stamp);
/* Likewise, for bytes that are about to be overwritten or cut off. `fd` must be readable. */
bool journal_lacks(const struct journal_change *change, uint64_t offset, uint64_t length);
int journal_keep(struct journal_change *change, int fd, uint64_t offset, uint64_t length);

/* Follows each of those, even if it failed. Returns `result`, which is negative if the change did.
 */
int journal_finish(struct journal_change *change, int result);
void journal_close(struct journal *journal);
