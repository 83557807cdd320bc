/* The root and each bind become shares. All other filesystems are the guest's own. */
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include "base/fd.h"
#include "base/paths.h"
#include "base/text.h"
#include "oci/plan.h"
#include "proto/credentials.h"
#include "proto/fs.h"
#include "proto/json.h"

#define PLAIN (MS_NOSUID | MS_NODEV | MS_NOEXEC)
#define COPY_UP "tmpcopyup"

/* clang-format off */
static const struct {
    const char *name;
    unsigned long sets, clears;
} options[] = {
    {"ro", MS_RDONLY, 0}, {"rro", MS_RDONLY, 0}, {"rw", 0, MS_RDONLY}, {"rrw", 0, MS_RDONLY},
    {"nosuid", MS_NOSUID, 0}, {"rnosuid", MS_NOSUID, 0}, {"suid", 0, MS_NOSUID},
    {"nodev", MS_NODEV, 0}, {"rnodev", MS_NODEV, 0}, {"dev", 0, MS_NODEV},
    {"noexec", MS_NOEXEC, 0}, {"rnoexec", MS_NOEXEC, 0}, {"exec", 0, MS_NOEXEC},
    {"noatime", MS_NOATIME, 0}, {"atime", 0, MS_NOATIME}, {"nodiratime", MS_NODIRATIME, 0},
    {"strictatime", MS_STRICTATIME, 0}, {"relatime", 0, 0}, {"sync", MS_SYNCHRONOUS, 0},
    {"async", 0, MS_SYNCHRONOUS}, {"defaults", 0, 0}, {"bind", 0, 0}, {"rbind", 0, 0},
    {"private", 0, 0}, {"rprivate", 0, 0}, {"slave", 0, 0}, {"rslave", 0, 0},
    {"shared", 0, 0}, {"rshared", 0, 0}, {"unbindable", 0, 0}, {"runbindable", 0, 0},
    {COPY_UP, 0, 0}, {"notmpcopyup", 0, 0},
};

/* The devices that the guest has too. None of them reaches the host's. */
static const char *const own_devices[] = {
    "/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty",
    "/dev/fuse", "/dev/net/tun", NULL,
};
/* clang-format on */

struct planner {
    struct pool *pool;
    const struct bundle *bundle;
    struct plan *plan;
    int root;
};

struct texts plan_mount_options(struct pool *pool)
{
    struct texts names = {0};

    for (size_t i = 0; i < ARRAY_SIZE(options); i++)
        APPEND(pool, &names, options[i].name);
    return names;
}

bool plan_is_kernels(const char *destination)
{
    return paths_is_within(destination, "/proc") || paths_is_within(destination, "/sys") ||
           paths_is_within(destination, "/dev");
}

/* With one slash before each name, and no ".". */
static const char *tidy(struct pool *pool, const char *path)
{
    struct texts names = {0};

    for (char *rest = pool_format(pool, "%s", path), *name; (name = strsep(&rest, "/"));)
        if (*name && strcmp(name, ".") != 0)
            APPEND(pool, &names, name);
    return names.count ? texts_join(pool, names, "/", "") : "/";
}

/* What is left over is for the filesystem. */
static struct texts read_options(struct pool *pool, struct texts given, uint64_t *flags)
{
    struct texts data = {0};

    FOR_EACH (option, given) {
        size_t i = 0;

        while (i < ARRAY_SIZE(options) && strcmp(options[i].name, option) != 0)
            i++;
        if (i < ARRAY_SIZE(options))
            *flags = (*flags | options[i].sets) & ~options[i].clears;
        else if (!strstr(option, "context=")) /* the guest has no SELinux */
            APPEND(pool, &data, option);
    }
    return data;
}

static int add(struct planner *planner, struct container_mount mount)
{
    APPEND(planner->pool, &planner->plan->container.mounts, POOL_COPY(planner->pool, mount));
    return 0;
}

static int add_filesystem(struct planner *planner, struct container_mount mount, const char *type,
                          struct texts data)
{
    mount.kind = CONTAINER_FILESYSTEM;
    mount.source = type;
    mount.data = texts_join(planner->pool, data, "", ",");
    return add(planner, mount);
}

static int add_own(struct planner *planner, const char *source, const char *target, uint64_t flags)
{
    return add(planner, (struct container_mount){target, CONTAINER_OWN, source, .flags = flags});
}

static void add_share(struct planner *planner, const char *host, const char *guest, bool read_only)
{
    struct mount share = {host, guest, read_only};

    APPEND(planner->pool, &planner->plan->options.spec.mounts, POOL_COPY(planner->pool, share));
}

static int add_device(struct planner *planner, const char *source, const char *target,
                      struct error *err)
{
    if (texts_have(texts_of(own_devices), source))
        return add_own(planner, source, target, 0);
    return error_of(err, ERROR_REFUSED,
                    "a container in a VM cannot have the host's device %s. In place of "
                    "--privileged, which asks for them all, give it --cap-add=ALL",
                    source);
}

/* It keeps the mode of the directory that it covers, as under runc. */
static int add_tmpfs(struct planner *planner, struct container_mount mount, struct texts data)
{
    struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
    AUTO_CLOSE int covered =
        (int)syscall(SYS_openat2, planner->root, mount.target, &how, sizeof(how));
    struct stat directory;

    if (!texts_value(data, "mode", '=') && fstat(covered, &directory) == 0)
        APPEND(planner->pool, &data,
               pool_format(planner->pool, "mode=%o", directory.st_mode & ALLPERMS));
    return add_filesystem(planner, mount, "tmpfs", data);
}

static int add_bind(struct planner *planner, const struct oci_mount *given,
                    struct container_mount mount, struct error *err)
{
    const char *source = given->source;
    struct statfs host;
    struct stat file;

    if (strcmp(mount.target, "/sys") == 0)
        return add_filesystem(planner, mount, "sysfs", (struct texts){0});
    if (strcmp(mount.target, "/sys/fs/cgroup") == 0)
        return add_filesystem(planner, mount, "cgroup2", (struct texts){0});
    if (strcmp(mount.target, "/dev/mqueue") == 0)
        return add_filesystem(planner, mount, "mqueue", (struct texts){0});
    if (paths_is_within(mount.target, "/sys/fs/cgroup")) /* a host's hierarchy of version 1 */
        return 0;
    if (stat(source, &file) < 0 || statfs(source, &host) < 0)
        return error_errno(err, "cannot mount %s at %s", source, mount.target);
    if (S_ISCHR(file.st_mode) || S_ISBLK(file.st_mode))
        return add_device(planner, source, mount.target, err);
    if (strcmp(mount.target, "/dev/shm") == 0 && host.f_type == TMPFS_MAGIC)
        return add_filesystem(planner, mount, "tmpfs",
                              TEXTS(pool_format(planner->pool, "size=%" PRIu64,
                                                (uint64_t)host.f_blocks * (uint64_t)host.f_bsize)));

    const char *impossible = !S_ISDIR(file.st_mode) && !S_ISREG(file.st_mode) ? "a socket or FIFO"
                             : host.f_type == PROC_SUPER_MAGIC || host.f_type == SYSFS_MAGIC ||
                                     host.f_type == CGROUP2_SUPER_MAGIC ||
                                     host.f_type == CGROUP_SUPER_MAGIC ||
                                     host.f_type == DEVPTS_SUPER_MAGIC ||
                                     strcmp(tidy(planner->pool, source), "/dev") == 0
                                 ? "a view of the host's kernel"
                                 : NULL;
    if (impossible)
        return error_of(err, ERROR_REFUSED, "a container in a VM cannot have %s, which is %s",
                        source, impossible);
    if (strcmp(mount.target, "/etc/resolv.conf") == 0) {
        planner->plan->container.resolver = source;
        return add_own(planner, CONTAINER_RESOLVER, mount.target, mount.flags);
    }
    add_share(planner, source, mount.target, mount.flags & MS_RDONLY);
    return add(planner, mount);
}

static bool is_id_mapped(const struct planner *planner, size_t index)
{
    const struct oci_mount *given = planner->bundle->mounts.items[index];
    const json_t *json = json_array_get(json_object_get(planner->bundle->json, "mounts"), index);

    FOR_EACH (option, given->options)
        if (text_begins(option, "idmap") || text_begins(option, "ridmap"))
            return true;
    return json_array_size(json_object_get(json, "uidMappings"));
}

static int add_mount(struct planner *planner, size_t index, struct error *err)
{
    const struct oci_mount *given = planner->bundle->mounts.items[index];
    struct container_mount mount = {given->destination,
                                    .copies_up = texts_have(given->options, COPY_UP)};
    struct texts data = read_options(planner->pool, given->options, &mount.flags);
    const char *type = given->type ?: "";

    if (strcmp(mount.target, "/") == 0 || is_id_mapped(planner, index))
        return error_of(err, ERROR_REFUSED, "a container in a VM cannot have %s at %s",
                        mount.target[1] ? "an id-mapped mount" : "a mount", mount.target);
    if (bundle_is_bind(given))
        return add_bind(planner, given, mount, err);
    if (strcmp(type, "tmpfs") == 0)
        return add_tmpfs(planner, mount, data);
    if (strcmp(type, "devpts") == 0) /* where init makes its terminals */
        return add_own(planner, "/dev/pts", mount.target, 0);
    if (strcmp(type, "cgroup") == 0 || strcmp(type, "cgroup2") == 0)
        return add_filesystem(planner, mount, "cgroup2", (struct texts){0});
    if (texts_have(TEXTS("proc", "sysfs", "mqueue"), type))
        return add_filesystem(planner, mount, type, data);
    return error_of(err, ERROR_REFUSED,
                    "a container in a VM cannot have a mount of the type '%s' at %s: mount it on "
                    "the host, and bind that%s",
                    type, mount.target, strcmp(type, "overlay") == 0 ? ", without :O" : "");
}

/* Only the last at one place would show. */
static bool is_mounted_from(const struct bundle *bundle, size_t first, const char *target)
{
    for (size_t i = first; i < bundle->mounts.count; i++)
        if (strcmp(bundle->mounts.items[i]->destination, target) == 0)
            return true;
    return false;
}

/* The file server covers each of them. */
static int check_nesting(const struct plan *plan, struct error *err)
{
    unsigned count = 0;

    FOR_EACH (volume, plan->container.mounts)
        FOR_EACH (other, plan->container.mounts)
            count += volume->kind == CONTAINER_SHARE && other != volume &&
                     paths_is_within(other->target, volume->target);
    if (count > FS_SHADOWS_MAX)
        return error_usage(err, "a container has at most %d mounts inside its volumes",
                           FS_SHADOWS_MAX);
    return 0;
}

int plan_mounts(struct pool *pool, const struct bundle *bundle, struct plan *plan,
                struct error *err)
{
    AUTO_CLOSE int root = open(bundle->root->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct planner planner = {pool, bundle, plan, root};

    if (root < 0)
        return error_set(err, "cannot open the container's root %s: %s", bundle->root->path,
                         strerror(errno));
    if (bundle->mounts.count > PLAN_MOUNTS_MAX)
        return error_usage(err, "a container has at most %d mounts", PLAN_MOUNTS_MAX);
    add_share(&planner, bundle->root->path, CONTAINER_ROOT, bundle->root->read_only);
    FOR_EACH (mount, bundle->mounts)
        mount->destination = tidy(pool, mount->destination);
    if (!is_mounted_from(bundle, 0, "/dev"))
        add_filesystem(&planner, (struct container_mount){"/dev", .flags = MS_NOSUID}, "tmpfs",
                       TEXTS("mode=755"));
    for (size_t i = 0; i < bundle->mounts.count; i++)
        if (!is_mounted_from(bundle, i + 1, bundle->mounts.items[i]->destination) &&
            add_mount(&planner, i, err) < 0)
            return -1;
    FOR_EACH (device, bundle->linux_part->devices)
        if (add_device(&planner, device->path ?: "", device->path, err) < 0)
            return -1;
    if (plan->secret_names.count)
        add_own(&planner, CREDENTIALS_DIR, CREDENTIALS_DIR, PLAIN | MS_RDONLY);
    return check_nesting(plan, err);
}
