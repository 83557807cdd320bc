/*
 * Which version of each file a guest in review mode has read last. If it replaces a file that the
 * host has changed since, it has worked from the older version. Paths can share a slot, and are
 * then forgotten.
 */
#pragma once

#include "history/held.h"

/* Returns a descriptor for the three that follow. */
int held_open_reads(const struct held *store);
/* `file` is the host's, open for reading. */
void held_note_read(int reads, const char *path, int file);
/* Whatever the guest had read, it now knows the host's version; or with `is_behind`, it does not.
 */
void held_reset_read(int reads, const char *path, bool is_behind);
bool held_has_read_another(int reads, const char *path, int directory, const char *name);
