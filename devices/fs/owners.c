/*
 * A container's files keep their real owners, set-id bits and capabilities, as they would under
 * runc. The server then runs in the container's user namespace, where the host's kernel maps the
 * ids, and keeps the capabilities that root has over files. The guest's kernel judges each access.
 */
#include <sys/fsuid.h>
#include <unistd.h>

#include "devices/fs/server.h"

/* A user that the namespace leaves out could not be taken again, nor should the guest have it. */
void owners_init(struct fs *fs)
{
    fs->uid = geteuid() == FS_OVERFLOW_ID ? 0 : geteuid();
    fs->gid = getegid() == FS_OVERFLOW_ID ? 0 : getegid();
    owners_end_making(fs, 0);
}

void owners_begin_making(const struct fs_request *request)
{
    if (request->fs->is_exact && request->header.uid != request->fs->uid)
        setfsuid(request->header.uid);
    if (request->fs->is_exact && request->header.gid != request->fs->gid)
        setfsgid(request->header.gid);
}

int owners_end_making(const struct fs *fs, int returned)
{
    if (fs->is_exact) {
        setfsuid(fs->uid);
        setfsgid(fs->gid);
    }
    return returned;
}

/* Without its group's right to execute, the set-group-id bit grants nothing, and stays. */
void owners_clear_set_id(struct fs *fs, struct node *node)
{
    mode_t set_id = S_ISUID | (node->mode & S_IXGRP ? S_ISGID : 0);

    if (fs->is_exact && node->mode & set_id && fs_set_mode(fs, node, node->mode & ~set_id) == 0)
        node->mode &= ~set_id;
}
