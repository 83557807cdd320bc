/*
 * Trees of files as pax archives, between the host and init, where libarchive cannot be linked.
 * Each side chooses its own path. What the other side sends decides only what lies below that.
 */
#pragma once

#include "base/error.h"

#define TAR_DEPTH_MAX 512 /* of nested directories: each holds a descriptor */

/*
 * Writes the file or tree at `path` to `output`. With `follow`, `path` itself may be a symbolic
 * link. The host must not allow that: the guest can plant links in a share.
 */
int tar_pack(const char *path, bool follow, int output, struct error *err);

/*
 * Reads what tar_pack wrote, trusting none of it. As with cp, it goes to `path`, or to `name`
 * within `path` if that is a directory. Files belong to the caller, obey the umask and replace old
 * ones atomically. No link is followed below `path`, and no device or setuid file is made.
 */
int tar_unpack(int input, const char *path, const char *name, bool follow, struct error *err);

/*
 * Where to take the entry `name` of `dir` from, whose path in the root is `path`: a directory, for
 * the caller to close, or -1 to leave the entry out.
 */
typedef int tar_locator(int dir, const char *name, const char *path);

/*
 * Writes a whole root with its extended attributes, after one extra file that holds `text`.
 * `locate` may be NULL.
 */
int tar_pack_root(int root, tar_locator *locate, const char *extra_name, const char *text,
                  int output, struct error *err);
