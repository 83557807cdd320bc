/*
 * Files into and out of a sandbox, through init's tools. One that is stopped is inspected for it:
 * see LAUNCH_INSPECT. The guest may lie: what it sends is written only at and below the host path
 * that the caller chose.
 */
#pragma once

#include "base/error.h"
#include "core/caller.h"
#include "proto/shape.h"

/* As with `cp -r`, the source goes into the destination if that is a directory. */
int files_put(struct caller *caller, const char *sandbox, const char *host_path,
              const char *guest_path, struct error *err);
int files_get(struct caller *caller, const char *sandbox, const char *guest_path,
              const char *host_path, struct error *err);
/* Writes the sandbox's root as a tar, which nothing here looks into. */
int files_export(struct caller *caller, const char *sandbox, int output, struct error *err);
/* An earlier file of that name stays until the new one is whole. A device or a pipe is written. */
int files_export_to(struct caller *caller, const char *sandbox, const char *path,
                    struct error *err);

/*
 * Runs a tool in a sandbox that the caller has launched, and gives its output to `reader`, whose
 * error has the code EPIPE if that is cut.
 */
typedef int files_reader(void *context, int stream, struct error *err);
int files_read_tool(struct caller *caller, const char *sandbox, struct texts argv,
                    files_reader *reader, void *context, struct error *err);

/* One regular file of a running sandbox, with its user's rights. The bytes are for free(). */
char *files_read(struct caller *caller, const char *sandbox, const char *path, uint64_t offset,
                 size_t limit, size_t *size, struct error *err);
int files_write(struct caller *caller, const char *sandbox, const char *path, const void *bytes,
                size_t size, struct error *err);

/* A file as the guest describes it, and as `stat` does a link: itself, and not its target. */
struct file_entry {
    const char *name, *type, *target;
    uint64_t size, mode, uid, gid, modified;
};
struct file_entries LIST_OF(const struct file_entry);
extern const struct shape file_entry_shape;

/* These too need a running sandbox, and have its user's rights. */
int files_list(struct caller *caller, const char *sandbox, const char *path,
               struct file_entries *entries, struct error *err);
/* That there is nothing at `path` is no failure: `*entry` is then NULL. */
int files_stat(struct caller *caller, const char *sandbox, const char *path,
               const struct file_entry **entry, struct error *err);
/* `argv` is the tool "mkdir", "remove" or "rename", and its paths. */
int files_change(struct caller *caller, const char *sandbox, struct texts argv, struct error *err);
