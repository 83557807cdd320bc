#include "guest-init/tar_tools.h"

#include <fcntl.h>
#include <linux/securebits.h>
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "guest-init/scaffold.h"
#include "guest-init/user.h"
#include "image/store.h"
#include "proto/tar.h"

int tool_pack(int argc, char **argv)
{
    struct error err;

    return argc != 2 ? TOOL_USAGE
                     : tool_conclude(tar_pack(argv[1], true, STDOUT_FILENO, &err), &err);
}

/* New files become the sandbox's user's, while this process keeps root's right to put them
 * anywhere. */
static int act_for_user(struct error *err)
{
    struct user user;

    if (user_find(&user, getenv("SANDBOX_USER"), err) < 0)
        return -1;
    if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) < 0)
        return error_errno(err, "cannot act for user %u", user.uid);
    setfsgid(user.gid);
    setfsuid(user.uid);
    return 0;
}

int tool_unpack(int argc, char **argv)
{
    struct error err;

    if (argc != 3)
        return TOOL_USAGE;
    return tool_conclude(
        act_for_user(&err) ?: tar_unpack(STDIN_FILENO, argv[1], argv[2], true, &err), &err);
}

/* A copy of the root's mount alone shows no share, nor anything else that is mounted on it. */
int tool_export(int argc, char **argv)
{
    int root = open_tree(AT_FDCWD, "/", OPEN_TREE_CLONE);
    struct error err;

    (void)argc, (void)argv;
    if (root < 0)
        return tool_conclude(error_errno(&err, "cannot open the root"), &err);
    return tool_conclude(tar_pack_root(root, scaffold_locate, IMAGE_EXPORTED_CONFIG,
                                       getenv("IMAGE_CONFIG") ?: "{}", STDOUT_FILENO, &err),
                         &err);
}
