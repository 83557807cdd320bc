/* What the guard's files share among themselves. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <strings.h>

#include "guard/guard.h"
#include "guard/settings.h"

/* The host's filesystem may fold case, so the guard does. */
static inline bool is_named(const char *name, const char *wanted)
{
    return !strcasecmp(name, wanted);
}

/* path.c */
const char *path_name(const struct guard_path *path);
size_t path_root_length(const struct guard_path *path);
/* `path` is not the root. */
void path_parent(const struct guard_path *path, struct guard_path *parent);
int path_stat(const struct guard_path *path, struct stat *file);
/* Whether `directory`, relative to `base`, has that entry. If that cannot be told, it has. */
bool path_has(int base, const char *directory, const char *name);
/* The content of the regular file `name`, or -ENXIO if it is something else. */
int path_read(int directory, const char *name, int flags, struct guard_content *content);
/* `path` as git would take it in `directory`. The caller frees this and the next. */
char *path_join(const char *directory, const char *path);
/* The path in a file of one line, after `prefix`, or NULL. */
char *path_read_pointer(const char *directory, const char *name, const char *prefix);

static inline void listing_close(DIR **listing)
{
    if (*listing)
        closedir(*listing);
}
#define AUTO_CLOSE_LISTING __attribute__((cleanup(listing_close)))

/* Follows no link at `name`, unless that ends in "/.". Sets errno. */
DIR *listing_open(int directory, const char *name);
/* Passes over "." and "..". Gives 1, or 0 at the end. */
int listing_next(DIR *listing, const char **name, mode_t *type);

/* autorun.c: globs that count at any depth. It ends with NULL. */
extern const char *const guard_autorun_paths[];

/* rules.c. The two checks refuse. */
bool rules_hold(const struct guard *guard, const struct guard_path *path, mode_t type);
int rules_check_place(const struct guard *guard, const struct guard_path *path, mode_t type);
int rules_check_move(const struct guard *guard, const struct guard_path *from,
                     const struct guard_path *to, mode_t type);

/* repository.c. `added`, unless it is NULL, counts as one of the directory's entries. */
bool is_repository(int base, const char *directory, const char *added);

/* install.c: puts a new file at `name` in `directory`, with the mode and times of `original`. */
int install_content(int directory, const char *name, struct guard_content content,
                    const struct stat *original, unsigned flags);

/* config.c */
#define SHA1_SIZE 20
#define SHA256_SIZE 32
int config_judge(const struct guard_path *path, struct guard_content before,
                 struct guard_content after);
bool config_waits(struct guard_content before, struct guard_content after);
/* Takes a new core.worktree out of a submodule's settings, which work as well without. */
void config_drop_worktree(const struct guard_path *path, struct guard_content before,
                          struct guard_content *after);
bool config_is_strategy(const char *name);
/* The size of an object's name in the repository that holds `file`. */
size_t config_hash_size(const struct guard_path *file);

/* index.c */
int index_judge(const struct guard_path *path, struct guard_content index);
/* The paths of the directories of that name that have entries. */
struct map index_find_directories(struct pool *pool, struct guard_content index, const char *name);
