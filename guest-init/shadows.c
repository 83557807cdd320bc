#include "guest-init/shadows.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "guest-init/root.h"
#include "proto/fs.h"

#define MIRROR "shadows"
#define BEGUN "shadows-begun" /* has the path of each that was ever made here, and not by mkdir */

/* As in boot/kernel/patches/0104-fuse-shadows.patch. */
#define FUSE_IOC_SHADOWS _IO(229, 200)
struct fuse_shadows_in {
    int32_t mirror;
    char names[FS_SHADOWS_MAX][NAME_MAX + 1];
};

static int make_shadow(const char *workspace, const char *path, struct error *err)
{
    AUTO_FREE char *source = must_format(MIRROR "/%s", path);
    struct stat owner;

    if (root_make_dir(root_disk(), source, err) < 0)
        return -1;
    if (stat(workspace, &owner) < 0 ||
        fchownat(root_disk(), source, owner.st_uid, owner.st_gid, 0) < 0)
        return error_errno(err, "cannot shadow %s", path);
    return 0;
}

/* The server shows an empty directory there, so nothing is made on the host. */
static int mount_shadow(const char *workspace, const char *path, struct error *err)
{
    AUTO_FREE char *source = must_format(MIRROR "/%s", path);
    AUTO_FREE char *target = must_format("%s/%s", workspace, path);

    return make_shadow(workspace, path, err) ?: root_bind(root_disk(), source, target, err);
}

/* Once only: the guest may have removed it since. */
static int begin_shadow(const char *workspace, const char *path, struct error *err)
{
    AUTO_FREE char *mark = must_format(BEGUN "/%s", path);

    if (faccessat(root_disk(), mark, F_OK, 0) == 0)
        return 0;
    return make_shadow(workspace, path, err) ?: root_make_dir(root_disk(), mark, err);
}

static int tell_kernel(const char *workspace, const json_t *names, struct error *err)
{
    if (root_make_dir(root_disk(), MIRROR, err) < 0)
        return -1;

    AUTO_FREE struct fuse_shadows_in *in = must_alloc(sizeof(*in));
    AUTO_CLOSE int mirror = openat(root_disk(), MIRROR, O_PATH | O_CLOEXEC);
    AUTO_CLOSE int top = open(workspace, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    in->mirror = mirror;
    for (size_t i = 0; i < MIN(json_array_size(names), FS_SHADOWS_MAX); i++)
        snprintf(in->names[i], sizeof(in->names[i]), "%s",
                 json_string_value(json_array_get(names, i)));
    return ioctl(top, FUSE_IOC_SHADOWS, in) < 0 ? error_errno(err, "cannot set up the shadows") : 0;
}

int shadows_provide(const char *workspace, const json_t *shadows, struct error *err)
{
    const json_t *names = json_object_get(shadows, "names");
    const json_t *paths = json_object_get(shadows, "paths");
    bool are_mounted = !json_array_size(names);

    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *path = json_string_value(json_array_get(paths, i));

        if ((are_mounted ? mount_shadow(workspace, path, err)
                         : begin_shadow(workspace, path, err)) < 0)
            return -1;
    }
    return are_mounted ? 0 : tell_kernel(workspace, names, err);
}
