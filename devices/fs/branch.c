/*
 * In review mode the guest follows the host in each file that it has not changed. Git's index, HEAD
 * and branch must do so together or not at all: with its own index on the host's newer commit, the
 * guest's next commit would take back all that the host had added. So the guest gets its own copy
 * of all three when it begins to change one.
 */
#include <fcntl.h>

#include "base/fd.h"
#include "base/text.h"
#include "devices/fs/server.h"

#define SYMBOLIC "ref: "
#define REF_DEPTH_MAX 32

/* If the host has nothing there, the guest is kept from seeing what it puts there later. */
static void keep_absent(struct fs *fs, const struct node *directory, const char *relative)
{
    const struct held *store = &fs->shares[directory->share].store;
    struct guard_path path;

    if (node_path(fs, directory, relative, &path) == 0 &&
        !held_has_base(store, guard_path_relative(&path)))
        held_write_base(store, guard_path_relative(&path), (struct held_base){0}, -1, "");
}

static void keep(struct fs *fs, struct node *directory, const char *relative, unsigned depth)
{
    size_t length = strcspn(relative, "/");
    AUTO_FREE char *name = must_format("%.*s", (int)length, relative);
    struct fs_entry entry;
    struct node *node;

    if (!*name || *name == '.' || depth > REF_DEPTH_MAX)
        return;
    if (view_find(fs, directory, name, &entry) < 0)
        return keep_absent(fs, directory, relative);
    if (node_meet(fs, &entry, &node) < 0)
        return;
    if (relative[length])
        keep(fs, node, relative + length + 1, depth + 1);
    else if (S_ISREG(node->mode))
        holding_take(fs, node, true);
    node_forget(fs, node, 1);
}

void branch_follow(struct fs *fs, struct node *directory, const char *made)
{
    struct fs_entry head;
    char text[NAME_MAX + 1] = "";

    if (!fs->shares[directory->share].holds_all ||
        (strcmp(made, "index.lock") != 0 && strcmp(made, "HEAD") != 0) ||
        node_layer(fs, directory, false) < 0 || view_find(fs, directory, "HEAD", &head) < 0 ||
        !S_ISREG(head.file.stx_mode))
        return;

    AUTO_CLOSE int fd = openat(head.fd, "HEAD", O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    bool is_linked = view_find(fs, directory, "commondir", &head) == 0;
    struct node *common = !is_linked          ? directory
                          : directory->parent ? directory->parent->parent
                                              : NULL;
    if (pread(fd, text, sizeof(text) - 1, 0) < 0 || !common ||
        view_find(fs, common, "objects", &head) < 0)
        return;
    text[strcspn(text, "\n")] = '\0';
    if (text_begins(text, SYMBOLIC "refs/") && !strstr(text, "..")) {
        keep(fs, common, text + strlen(SYMBOLIC), 0);
        keep(fs, common, "packed-refs", 0);
    }
    keep(fs, directory, "HEAD", 0);
    keep(fs, directory, "index", 0);
}
