/* Finding, describing and ending the user's sandboxes, whether they run or not. */
#pragma once

#include "base/error.h"
#include "proto/json.h"

/* See docs/commands.md for the fields. One whose record cannot be read has an "error". */
json_t *sandboxes_describe(const char *name, struct error *err);
/* Descriptions, by name. */
json_t *sandboxes_list(struct error *err);

/* The names of the sandboxes whose workspace is `path`, or the nearest directory above it. */
json_t *sandboxes_of_directory(const char *path, struct error *err);
/* The stored record. Fails with the code ENOENT if there is no such sandbox. */
json_t *sandboxes_record(const char *name, struct error *err);
/* Whether it has a supervisor, as it has while it starts, is paused or stops. */
bool sandboxes_is_running(const char *name);

/* Whether it has saved memory, and no supervisor that would wake it. */
bool sandboxes_is_suspended(const char *name);

/* Returns once its memory is on the disk and it has ended. It is no error if that is so already. */
int sandboxes_suspend(const char *name, struct error *err);

/* Ends it with no sync, and returns its lock. */
int sandboxes_kill(const char *name, struct error *err);

/* Each returns once the sandbox has ended. One that does not exist is no error. */
int sandboxes_stop(const char *name, struct error *err);
int sandboxes_destroy(const char *name, struct error *err);

/* Removes what crashes have left behind. Returns the names. */
json_t *sandboxes_sweep(struct error *err);
