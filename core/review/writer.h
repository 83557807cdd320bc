/*
 * Writes single changes into the workspace, past the guard. Each file is written beside its place,
 * synced, and renamed in. All goes through a journal, so that `undo` can take it back.
 */
#pragma once

#include "core/review/changes.h"
#include "history/journal.h"

struct writer {
    struct changes *changes;
    bool force;
    struct journal_cue cue;
    struct journal journal;
    struct journal_change change;
    char surveyed[PATH_MAX]; /* the directory that was entered last */
};

/* writer_close follows, even if this fails. */
int writer_open(struct writer *writer, struct changes *changes, bool force, struct error *err);
void writer_close(struct writer *writer);

/* These return a negative errno: ESTALE if the host has just changed it, EPERM for the guard. */
int writer_remove(struct writer *writer, const struct path_change *change);
/* Directories on the way that are changes too get `is_applied`, and await their modes. */
int writer_write(struct writer *writer, const struct path_change *change);
int writer_set_directory_mode(struct writer *writer, const struct path_change *change);
