/* Copying a sandbox's disk and memory as of one instant, whether it runs or not. */
#pragma once

#include "base/error.h"

/*
 * Writes STATE_DISK and any changes under review into the directory `to`, and STATE_MEMORY unless
 * it is stopped or holds a lock on a shared file. Durable. `instant` gets a time at which the guest
 * was just so.
 */
int clone_capture(const char *name, int dir, int to, uint64_t *instant, struct error *err);

/* Copies the STATE_DISK of `from`, which nothing is changing, to `copy` in `to`. Durable. */
int clone_disk(int from, int to, const char *copy, struct error *err);

/* Likewise its changes under review, as the directory `copy`. Where it has none, it makes none. */
int clone_held(int from, int to, const char *copy, struct error *err);

/* Gives `to` the STATE_MEMORY of `from`, if there is one. */
int clone_memory(int from, int to, struct error *err);
