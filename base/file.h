/* Whole files and directory trees. `dir` is a directory descriptor or AT_FDCWD. */
#pragma once

#include <sys/stat.h>

#include "base/error.h"
#include "base/pool.h"

/* The content, with a NUL after it, for the caller to free. `size` may be NULL. Pipes work too. */
char *file_read(int dir, const char *path, size_t limit, size_t *size, struct error *err);
/* The same for text as editors save it. The result has no BOM, and its lines end in LF. */
char *file_read_text(int dir, const char *path, size_t limit, struct error *err);

/* Replaces `name` in `dir`, private to the user. A crash leaves the old file or the new one. */
int file_replace(int dir, const char *name, const void *content, size_t size, struct error *err);
/* Writes one of the kernel's settings, in /proc or /sys. A failure sets errno. */
int file_set(int dir, const char *path, const char *value);

/* Copies `from` to the empty file `to`. Holes stay holes, and on btrfs and XFS blocks are shared.
 */
int file_copy_sparse(int from, int to, struct error *err);

/* Opens a directory, first making it and its parents, private to the user, where missing. */
int file_open_dir(const char *path, struct error *err);

/* Appends the names in a directory, sorted, but for "." and "..". */
int file_list(struct pool *pool, int dir, const char *path, struct texts *names, struct error *err);

/* Removes a file or a whole tree, following no link. A missing one is no error. */
int file_remove_tree(const char *path, struct error *err);

/* statx, through no link at the end. `name` may be "", for the descriptor's own file. */
int file_examine(int directory, const char *name, struct statx *file);
