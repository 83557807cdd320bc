/*
 * Copies of a kept sandbox's disk and memory: snapshots, and forks. Each is made under a draft's
 * name and then renamed, so a crash or a full disk leaves all that there was before.
 */
#pragma once

#include "proto/json.h"

#include "base/error.h"

/* Returns its description. A `label` of NULL is made from the time. */
json_t *snapshots_save(const char *name, const char *label, bool replaces, struct error *err);

/* Descriptions, oldest first: see docs/snapshots.md. */
json_t *snapshots_list(const char *name, struct error *err);

int snapshots_remove(const char *name, const char *label, struct error *err);

/*
 * Each of these leaves a sandbox that is stopped or suspended, and returns whether it should now be
 * started, or -1. A `label` of NULL is the newest.
 */
int snapshots_restore(const char *name, const char *label, struct error *err);
int snapshots_fork(const char *name, const char *clone, struct error *err);
