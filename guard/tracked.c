/* Whether git tracks anything in a directory, by the index of the nearest repository around it. */
#include <fcntl.h>

#include "base/hash.h"
#include "guard/private.h"

static char *find_index(struct guard_path *worktree)
{
    while (guard_below(worktree->text, worktree->root->host)) {
        path_parent(worktree, worktree);
        if (!path_has(worktree->root->fd, guard_path_relative(worktree), ".git"))
            continue;

        AUTO_FREE char *repository = path_read_pointer(worktree->text, ".git", GUARD_GITFILE_PREFIX)
                                         ?: path_join(worktree->text, ".git");
        return path_join(repository, "index");
    }
    return NULL;
}

static uint64_t key_of(const struct stat *index, const char *name)
{
    uint64_t facts[] = {index->st_ino, (uint64_t)index->st_size, (uint64_t)index->st_ctim.tv_sec,
                        (uint64_t)index->st_ctim.tv_nsec};

    return hash_bytes(hash_bytes(HASH_START, facts, sizeof(facts)), name, strlen(name));
}

bool guard_is_tracked(struct guard_tracked *known, const struct guard_path *directory)
{
    struct guard_path worktree = *directory;
    AUTO_FREE char *index = find_index(&worktree);
    const char *name = path_name(directory);
    struct guard_content content;
    struct stat file;

    if (!index || fstatat(AT_FDCWD, index, &file, 0) < 0)
        return false;
    if (known->key != key_of(&file, name)) {
        if (path_read(AT_FDCWD, index, 0, &content) < 0)
            return false;
        pool_free(&known->pool);
        *known = (struct guard_tracked){.key = key_of(&file, name)};
        known->directories = index_find_directories(&known->pool, content, name);
        free(content.bytes);
    }
    return map_get(&known->directories, guard_below(directory->text, worktree.text));
}
