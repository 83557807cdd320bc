/*
 * Shadows: directories of the workspace that the guest keeps on its own disk. The server only says
 * which paths those are, and keeps the host's directories there out of sight. Whether one exists,
 * and what is in it, is known to the guest's kernel: boot/kernel/patches/0104-fuse-shadows.patch.
 */
#include <string.h>

#include "base/paths.h"
#include "base/text.h"
#include "devices/fs/notices.h"
#include "devices/fs/server.h"

enum cover {
    UNCOVERED,
    BY_NAME, /* at any depth */
    BY_PATH,
};

void shadows_add(struct fs *fs, const char *pattern)
{
    struct fs_shadows *shadows = &fs->shadows;

    shadows->patterns[shadows->count] = must_format("%s", pattern);
    shadows->names[shadows->count] = paths_name(shadows->patterns[shadows->count]);
    shadows->count++;
}

static enum cover cover_of(struct fs *fs, const struct node *directory, const char *name)
{
    const struct fs_shadows *shadows = &fs->shadows;
    enum cover cover = UNCOVERED;
    struct guard_path path;

    for (unsigned i = 0; i < shadows->count && directory->share == 0; i++) {
        if (strcmp(name, shadows->names[i]) != 0 || node_path(fs, directory, name, &path) < 0)
            continue;

        const char *relative = guard_path_relative(&path);
        if (!strcmp(relative, shadows->patterns[i]))
            return BY_PATH;
        /* A branch can have any name. */
        if (text_begins(shadows->patterns[i], FS_ANY_DEPTH) && !text_begins(relative, ".git/") &&
            !strstr(relative, "/.git/"))
            cover = BY_NAME;
    }
    return cover;
}

bool shadows_cover(struct fs *fs, const struct node *directory, const char *name)
{
    return cover_of(fs, directory, name) != UNCOVERED;
}

/* A directory that git tracks is a part of the project, such as the input of a test. */
static bool belongs_on_disk(struct fs *fs, const struct node *directory, const char *name,
                            mode_t type)
{
    enum cover cover = cover_of(fs, directory, name);
    struct guard_path path;

    if (cover == BY_PATH)
        return S_ISDIR(type) || S_ISLNK(type);
    return cover == BY_NAME && S_ISDIR(type) && node_path(fs, directory, name, &path) == 0 &&
           !guard_is_tracked(&fs->shadows.tracked, &path);
}

/* One that the guest has been shown stays, though it be moved or no longer tracked. */
bool shadows_hide(struct fs *fs, const struct fs_entry *host)
{
    if (!shadows_cover(fs, host->directory, host->name))
        return false;

    const struct node *shown = node_find_at(fs, host);
    return !(shown && text_equals(shown->name, host->name)) &&
           belongs_on_disk(fs, host->directory, host->name, host->file.stx_mode);
}

int shadows_check_arrival(struct fs *fs, struct node *directory, const char *name, mode_t type)
{
    struct fs_entry entry;

    if (!shadows_cover(fs, directory, name) || view_find(fs, directory, name, &entry) == 0)
        return 0;
    if (belongs_on_disk(fs, directory, name, type))
        return S_ISDIR(type) ? -FUSE_MAKE_SHADOW : -EPERM;

    int host = node_layer(fs, directory, false);
    return host >= 0 && fs_stat(host, name, &entry.file) == 0 && S_ISDIR(entry.file.stx_mode) &&
                   !fs->shares[directory->share].holds_all
               ? -EISDIR
               : 0;
}

bool shadows_are_below(const struct fs *fs, const struct guard_path *directory)
{
    const char *relative = guard_path_relative(directory);

    for (unsigned i = 0; i < fs->shadows.count && directory->root == &fs->shares[0].root; i++)
        if (paths_is_within(fs->shadows.patterns[i], relative) &&
            fs->shadows.patterns[i][strlen(relative)])
            return true;
    return false;
}
